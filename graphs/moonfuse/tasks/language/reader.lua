-- Reads a language model's corpus as passages, and its prompts a line at a time.
local entries = require "moonfuse.tasks.common.entries"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local tokens = require "moonfuse.tasks.language.tokens"

local reader = {}

local PASSAGE_BYTES = 64 * 1024 -- a round figure, which bounds the memory that tokenising takes
local LONGEST_WORD = 100 -- in bytes, likewise

---@class mf.LanguageRecord
---@field where string
---@field text string
---@field id? string|number of a prompt
---@field line? integer likewise
---@field ids? integer[] its tokens, once they are needed

---A line that is a JSON object with a "text" stands for that text, which may then hold line breaks.
---@param line string
---@return table?
local function object_in(line)
  local object = line:find '^%s*{%s*"' and text.from_json(line)
  return object and type(object.text) == "string" and object or nil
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

---@param source mf.Source
---@param emit fun(record: mf.LanguageRecord)
local function read_lines(source, emit)
  local lines, bytes, where = {}, 0, source.name
  local function flush(next_where, ...)
    emit_passages(where, table.concat(lines, "\n"), emit)
    lines, bytes, where = { ... }, 0, next_where
  end
  for number, line in source.lines do
    local object = object_in(line)
    if object then
      flush(source.name .. ":" .. number + 1)
      emit_passages(source.name .. ":" .. number, object.text, emit)
    else
      lines[#lines + 1], bytes = line, bytes + #line + 1
      if bytes > PASSAGE_BYTES / 2 and line:find "%S$" then
        flush(source.name .. ":" .. number + 1, "") -- the line's end starts the next passage
      end
    end
  end
  lines[#lines + 1] = ""
  flush(where)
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
---@param state mf.LanguageState
---@return mf.LanguageRecord
local function read_prompt(where, line, state)
  local object = object_in(line) or { text = line }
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
---@param state mf.LanguageState
local function read_prompts(source, emit, state)
  if source.files then
    text.fail(source.name, "a language model continues each line of a file, and this is a folder")
  end
  entries.read(source, function(input)
    for number, line in input.lines do
      input:attempt(function()
        input:check_encoding(line, number)
        local prompt = read_prompt(strings.where(input, number), line, state)
        local own_id = input:accept()
        prompt.id, prompt.line = prompt.id or own_id, number
        emit(prompt)
      end)
    end
  end)
end

---@param source mf.Source
---@param emit fun(record: mf.LanguageRecord)
---@param settings mf.Settings
function reader.read(source, emit, settings)
  local read = not source.labelled and read_prompts or source.files and read_folder or read_lines
  read(source, emit, settings.state)
end

return reader
