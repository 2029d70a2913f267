-- Tables with a header, as spreadsheets save them.

local entries = require "moonfuse.tasks.common.entries"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local tables = { MAX_TITLE_LINES = 20 } -- above a header; a round figure, since no fault is reported until they pass

local SEPARATORS = { "\t", ",", ";", "|" }
local MAX_ROW_LINES = 100 -- a round figure: more would let one stray quote hold back more of the rows after it

---@class mf.Header
---@field separator string
---@field columns table<string, integer> the place of each column that is understood
---@field cells string[]
---@field width integer
---@field with_margin? string a column whose leading spaces each row gets as `margin`
---@field repeated? string a column that occurs twice

---Files often hold quotes that nobody escaped, so a field that is not CSV is taken as it is written.
---@param row string
---@param separator string
---@param keeps_spaces? boolean
---@return string[] fields
---@return "open quote"|"stray quote"|nil problem
local function split(row, separator, keeps_spaces)
  local fields, problem = text.split_row(row, separator, keeps_spaces, true)
  return assert(fields), problem
end

---@alias mf.FindColumns fun(cells: string[]): places: table<string, integer>, repeated: string?

---@param names table<string, string>
---@return mf.FindColumns
local function finder_of(names)
  return function(cells)
    local places, repeated = {}, nil
    for place, cell in ipairs(cells) do
      local column = names[table.concat((text.tokenize(cell)))]
      if column then
        places[column], repeated = place, places[column] and column or repeated
      end
    end
    return places, repeated
  end
end

---Reads a line as a header, if one of its cells is a known name.
---@param line string
---@param names table<string, string>|mf.FindColumns for each lower-case spelling, the column that it means
---@return mf.Header?
function tables.header(line, names)
  local find, best, most = type(names) == "table" and finder_of(names) or names, nil, 0
  for _, separator in ipairs(SEPARATORS) do
    local cells, found = split(line, separator), 0
    local places, repeated = find(cells)
    for _ in pairs(places) do
      found = found + 1
    end
    if found > most then
      best, most =
        { separator = separator, cells = cells, columns = places, width = #cells, repeated = repeated }, found
    end
  end
  return best
end

---A line as a header whose columns are all unknown, if it has several cells.
---@param line string
---@return mf.Header?
function tables.unknown_header(line)
  for _, separator in ipairs(SEPARATORS) do
    local cells = split(line, separator)
    if #cells > 1 then
      return { separator = separator, cells = cells, columns = {}, width = #cells }
    end
  end
  return nil
end

---The cells of a line that may be a header, if the next has as many.
---@param line string
---@param below string
---@return string[]?
function tables.cells_above(line, below)
  for _, separator in ipairs(SEPARATORS) do
    local cells = split(line, separator)
    if #cells > 2 and #cells == #split(below, separator) and cells[2]:find "%S" then
      return cells
    end
  end
  return nil
end

---A line of TSV is a whole row if it has all its tabs, and one of them follows its last quote. That quote is then only
---text, and looking for its partner would swallow the rows up to the next quote.
---@param line string
---@param header mf.Header
---@return boolean
local function is_whole_tsv_row(line, header)
  local _, tabs = line:gsub("\t", "")
  return header.separator == "\t" and tabs == header.width - 1 and line:match '^.*(["\t])' == "\t"
end

---Adds lines to a row until its quotes close. If they do not, those lines are other rows.
---@param source mf.Entries
---@param where string
---@param row string
---@param separator string
---@return string row
---@return integer added lines
local function complete_row(source, where, row, separator)
  local added, problem = {}, select(2, split(row, separator))
  while problem == "open quote" and #added < MAX_ROW_LINES and not source.typed do
    local number, line = source.lines()
    if not line then
      break
    end
    row, added[#added + 1] = row .. "\n" .. line, { number = number, text = line }
    problem = select(2, split(row, separator))
  end
  if problem == "open quote" or problem and added[1] then
    source:put_back(added)
    text.fail(where, 'a field opens with " and is not closed; put the field in quotes, and double those within it')
  end
  return row, #added
end

---@param where string
---@param whole string
---@param header mf.Header
---@return table<string, string>? row nil if it is empty, or repeats the header
---@return integer width its number of fields
local function read_row(where, whole, header)
  local fields, row, is_header = split(whole, header.separator), {}, true
  for column, place in pairs(header.columns) do
    local cell = strings.trim(fields[place] or "")
    row[column] = cell ~= "" and cell or nil
    is_header = is_header and cell:lower() == strings.trim(header.cells[place]):lower()
  end
  if table.concat(fields, "", header.width + 1):find "%S" then
    local cause = "the row has %d fields and the header has %d; put quotes round a text that holds %s"
    local separator = header.separator == "\t" and "a tab" or strings.quote(header.separator)
    text.fail(where, cause:format(#fields, header.width, separator))
  elseif row[header.with_margin] then
    local spaced = split(whole, header.separator, true)
    row.margin = (spaced[header.columns[header.with_margin]] or ""):match "^%s*"
  end
  return not is_header and next(row) and row or nil, #fields
end

---Reads the rows under a header. Cells are trimmed, and empty ones are nil. Empty rows and repeats of the header are
---passed over.
---@param source mf.Source
---@param header mf.Header
---@param _ any the names that `header` was given
---@param visit fun(row: table<string, string>, where: string, width: integer)
function tables.read(source, header, _, visit)
  local input = entries.of(source)
  local function read_entry(number, line)
    local where, whole, added = strings.where(input, number), line, 0
    if not is_whole_tsv_row(line, header) then
      whole, added = complete_row(input, where, line, header.separator)
    end
    input:check_encoding(whole, number, number + added)
    local row, width = read_row(where, whole, header)
    if row then
      visit(row, where, width)
    end
  end
  for number, line in input.lines do
    input:attempt(read_entry, number, line)
  end
end

---Reads a JSON object as a row: its keys are spelt as a header's cells may be.
---@param object table
---@param names table<string, string> as for `header`
---@param where string
---@return table<string, any>
function tables.row_of(object, names, where)
  local row = {}
  for key, value in pairs(object) do
    local column = type(key) == "string" and names[key:lower()]
    if column and (key == column or object[column] == nil) then
      if row[column] ~= nil then
        text.fail(where, ('the object has two keys for "%s"'):format(column))
      end
      row[column] = value
    end
  end
  return row
end

return tables
