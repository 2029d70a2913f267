-- Between text and a language model's tokens, which are a pretrained model's pieces or else bytes.
local byte_symbols = require "moonfuse.tokenizers.byte_symbols"
local wordpiece = require "moonfuse.wordpiece"

local tokens = {}

---With the token that the tokenizer puts before every text, if it has one.
---@param state mf.LanguageVocabulary
---@param content string
---@return integer[]
function tokens.encode(state, content)
  local tokenizer = state.tokenizer
  if not tokenizer then
    local bytes = {}
    for at = 1, #content do
      bytes[at] = content:byte(at)
    end
    return bytes
  end
  local ids = wordpiece.tokenize(tokenizer, content)
  if tokenizer.opens_text then
    table.insert(ids, 1, state.start)
  end
  return ids
end

---@param tokenizer mf.Tokenizer
---@param id integer
---@return string?
local function added_text(tokenizer, id)
  for _, token in ipairs(tokenizer.added or {}) do
    if token.id == id then
      return token.text
    end
  end
end

---They may start or end in the middle of a character. A row of the table that has no piece has none.
---@param state mf.LanguageVocabulary
---@param id integer
---@return string
function tokens.bytes_of(state, id)
  local tokenizer = state.tokenizer
  if not tokenizer then
    return id < 256 and string.char(id) or ""
  end
  return added_text(tokenizer, id) or byte_symbols.decode(tokenizer.pieces[id + 1] or "")
end

-- The beginnings of characters of two, three and four bytes, longest first.
local BEGINNINGS = {
  "^\240[\144-\191][\128-\191]?",
  "^[\241-\243][\128-\191][\128-\191]?",
  "^\244[\128-\143][\128-\191]?",
  "^\224[\160-\191]",
  "^[\225-\236\238\239][\128-\191]",
  "^\237[\128-\159]",
  "^[\194-\244]",
}

---@param bytes string
---@param at integer
---@return string?
local function beginning_at(bytes, at)
  for _, pattern in ipairs(BEGINNINGS) do
    local found = bytes:match(pattern, at)
    if found then
      return found
    end
  end
end

---Makes valid UTF-8, with U+FFFD for each broken character, as Unicode advises. So does a NUL, which no reader takes.
---@param bytes string
---@param is_last boolean whether no more will come
---@return string text
---@return string rest the beginning of a character that the next bytes may finish
function tokens.mend(bytes, is_last)
  local parts, first = {}, 1
  while first <= #bytes do
    local _, broken = utf8.len(bytes, first)
    parts[#parts + 1] = bytes:sub(first, (broken or 0) - 1):gsub("\0", "\u{FFFD}")
    local beginning = broken and beginning_at(bytes, broken)
    first = broken and broken + #(beginning or " ") or #bytes + 1
    if beginning and first > #bytes and not is_last then
      return table.concat(parts), beginning
    end
    parts[#parts + 1] = broken and "\u{FFFD}" or nil
  end
  return table.concat(parts), ""
end

return tokens
