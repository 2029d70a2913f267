---@meta moonfuse.text
-- What readers need and the sandbox lacks. Written in C; this file only describes it.
-- luacheck: no unused args

local text = {}

---Stops with "WHERE: CAUSE". For faults in the user's data: no line of Lua is blamed.
---@param where string such as "train.csv:12"
---@param cause? string without it, `where` is the whole message
---@return any never
function text.fail(where, cause) end

---Calls a function, and catches what `fail` raises in it. Any other error goes on.
---@param f function
---@param ... any its arguments
---@return string? message nil if it did not fail
function text.catch(f, ...) end

---Reports something unusual and goes on. The first few notes of a kind are printed, and then their total.
---@param where string
---@param kind string
---@param detail? string
function text.note(where, kind, detail) end

---A null member is left out, and any other null becomes false. Of what only Python writes, NaN and the infinities are
---null, an integer past 64 bits is a string, an escaped NUL is a space, and half of a surrogate pair is U+FFFD.
---@param json string
---@return any value nil if the text is not JSON
---@return string? problem
---@return integer? line of the problem, within `json`
function text.from_json(json) end

---Reads the object that starts at a byte of a line, as `from_json` would. It asks for more lines only while the object
---is open and has no fault.
---@param line string
---@param first integer the byte of its opening brace, from 1
---@param next_line fun(): string?
---@return integer after the next byte to read, in the last line that it took
---@return table? object nil if it is not JSON
---@return string[]|string|nil keys in the order of the text; or the problem, which is nil if the lines ran out
---@return integer? column of the problem, counted from the brace if it is on the first line
function text.read_json_object(line, first, next_line) end

---Follows the brackets of a line that is not JSON, until they close or it ends. A string left open closes them all.
---@param line string
---@param first integer the byte to start at, from 1
---@param depth integer how many brackets are open there
---@return integer last byte that was followed
---@return integer depth after it
function text.skip_bad_json(line, first, depth) end

---One line of JSON. An empty table is an array. Keys are sorted, unless `ordered` said otherwise.
---@param value any
---@return string
function text.to_json(value) end

---Marks a table so that JSON gives these keys first, in this order.
---@generic T: table
---@param object T
---@param keys string[]
---@return T object
function text.ordered(object, keys) end

---Splits one row of CSV, which may hold line breaks inside quotes.
---@param row string
---@param separator string one byte
---@param keeps_spaces? boolean whether those around a field are part of it
---@param is_lenient? boolean whether a field that is not CSV runs to the next separator, with its quotes as text
---@return string[]? fields nil if there is a problem, unless `is_lenient`
---@return "open quote"|"stray quote"|nil problem
function text.split_row(row, separator, keeps_spaces, is_lenient) end

---Splits into runs of letters and digits, single marks and single CJK characters.
---Offsets count characters from 0, and the end is excluded.
---@param sentence string
---@return string[] words in lower case and Unicode's form NFKC
---@return integer[] starts
---@return integer[] ends
function text.tokenize(sentence) end

---A code point's general category in Unicode, such as "Lu".
---@param code integer
---@return string
function text.category(code) end

---In Unicode's form NFD.
---@param sentence string
---@return string
function text.decompose(sentence) end

---In Unicode's form NFC.
---@param sentence string
---@return string
function text.compose(sentence) end

---Splits by Unicode's rules for sentences (UAX 29), under which every line break ends one.
---@param content string
---@return integer[] lasts the last byte of each, from 1, with the blanks that follow it
function text.sentence_ends(content) end

---Finds the matches of a regular expression in ICU's syntax, from left to right.
---@param content string
---@param pattern string of at most 1,000 bytes
---@return integer[] firsts in bytes, from 1
---@return integer[] lasts
function text.matches(content, pattern) end

---Lower case, a code point at a time.
---@param sentence string
---@return string
function text.lower(sentence) end

return text
