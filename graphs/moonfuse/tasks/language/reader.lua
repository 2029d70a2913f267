-- Reads a language model's corpus as passages, and its prompts a line at a time.
local columns = require "moonfuse.tasks.common.columns"
local entries = require "moonfuse.tasks.common.entries"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local tokens = require "moonfuse.tasks.language.tokens"

local reader = {}

local PASSAGE_BYTES = 32 * 1024 -- a round figure, which bounds the memory that tokenising takes
local LONGEST_WORD = 100 -- in bytes, likewise

---@class mf.LanguageRecord
---@field where string
---@field text string
---@field id? string|number of a prompt
---@field number? integer likewise: how many prompts the open model had read by then
---@field ids? integer[] its tokens, once they are needed

local prompts_read = 0

---@param line string
---@return boolean
local function looks_like_json(line)
  return line:find '^%s*%[?%s*{%s*["}]' ~= nil
end

---An object stands for its text, which may then hold line breaks.
---@param where string
---@param line string
---@param mapping mf.Mapping
---@return { text: string, id: any }
local function read_object(where, line, mapping)
  local object, problem = text.from_json(line)
  if type(object) ~= "table" or object[1] ~= nil then
    text.fail(where, ("each line must be one JSON object: %s"):format(problem or "this is none"))
  end
  local row = columns.row_of(where, object, mapping)
  if type(row.text) ~= "string" then
    text.fail(where, 'the object needs "text", a string; --columns text=KEY names another key')
  end
  return row
end

---Where a text may be cut: before white space that follows a word, since a token starts there anyway. If there is
---none nearby, it is before a character.
---@param content string
---@param from integer
---@return integer last byte before the cut, which is `from` or later
function reader.cut_after(content, from)
  local nearby = content:sub(from, from + LONGEST_WORD)
  local last = nearby:find "%S%s" or nearby:find ".[^\128-\191]"
  return last and from + last - 1 or #content
end

---@param where string
---@param content string
---@param emit fun(record: mf.LanguageRecord)
local function emit_passages(where, content, emit)
  local first = content:find "%S" and 1 or #content + 1
  while first <= #content do
    local last = reader.cut_after(content, first + PASSAGE_BYTES)
    emit { where = where, text = content:sub(first, last) }
    first = last + 1
  end
end

---The first line that is not blank tells JSON lines from plain text.
---@param source mf.Source
---@param emit fun(record: mf.LanguageRecord)
---@param mapping mf.Mapping
local function read_file(source, emit, mapping)
  local lines, is_json = {}, nil
  for number, line in source.lines do
    if is_json == nil and line:find "%S" then
      is_json = looks_like_json(line) or line:find "^%s*[%[{]%s*$" ~= nil
    end
    if not is_json then
      lines[#lines + 1] = line .. "\n"
    elseif line:find "%S" then
      local where = source.name .. ":" .. number
      emit_passages(where, read_object(where, line, mapping).text, emit)
    end
  end
  emit_passages(source.name, table.concat(lines), emit)
end

---@param source mf.Source
---@param emit fun(record: mf.LanguageRecord)
local function read_folder(source, emit)
  for _, path in ipairs(source.files) do
    if path:lower():find "%.txt$" then
      local content, problem = source.read_file(path)
      content = (content or text.fail(problem or path)):gsub("^\u{FEFF}", ""):gsub("\r\n?", "\n")
      emit_passages(source.name .. "/" .. path, content, emit)
    end
  end
end

---@param where string
---@param line string
---@param mapping mf.Mapping
---@param state mf.LanguageState
---@return mf.LanguageRecord
local function read_prompt(where, line, mapping, state)
  local object = looks_like_json(line) and read_object(where, line, mapping) or { text = line }
  local ids = tokens.encode(state, object.text)
  if #ids > state.positions then
    text.fail(where, ("the prompt has %d tokens, and the model's context is %d"):format(#ids, state.positions))
  elseif object.id ~= nil and type(object.id) ~= "string" and type(object.id) ~= "number" then
    text.fail(where, '"id" must be a string or a number')
  end
  return { where = where, text = object.text, id = object.id, ids = ids[1] and ids or { state.start } }
end

---@param source mf.Source
---@param emit fun(record: mf.LanguageRecord)
---@param mapping mf.Mapping
---@param state mf.LanguageState
local function read_prompts(source, emit, mapping, state)
  if source.files then
    text.fail(source.name, "a language model continues each line of a file, and this is a folder")
  end
  entries.read(source, function(input)
    for number, line in input.lines do
      input:attempt(function()
        input:check_encoding(line, number)
        local prompt = read_prompt(strings.where(input, number), line, mapping, state)
        local own_id = input:accept()
        prompts_read = prompts_read + 1
        prompt.id, prompt.number = prompt.id or own_id, prompts_read
        emit(prompt)
      end)
    end
  end)
end

---@param source mf.Source
---@param emit fun(record: mf.LanguageRecord)
---@param given_columns? string
---@param state? mf.LanguageState of the model, which prompts need
function reader.read(source, emit, given_columns, state)
  if not source.labelled then
    read_prompts(source, emit, columns.mapping(given_columns), assert(state))
  elseif source.files then
    read_folder(source, emit)
  else
    read_file(source, emit, columns.mapping(given_columns))
  end
end

return reader
