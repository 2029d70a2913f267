-- Texts that come with no entities, for a model that finds them: lines, rows, objects and the files of a folder.

local columns = require "moonfuse.tasks.common.columns"
local marked = require "moonfuse.tasks.common.forms.marked"
local strings = require "moonfuse.tasks.common.strings"
local tables = require "moonfuse.tasks.tables"
local text = require "moonfuse.text"

local texts = {}

local MOST_HEADING_WORDS = 5 -- a round figure, past which a cell is part of a sentence
local OTHER_ENDINGS = { ann = true, conf = true } -- brat's, which need no note

---@param where string
---@param content string
---@return mf.Passage
function texts.passage(where, content)
  return { where = where, text = content, entities = {} }
end

---@param where string
---@param _ table the object
---@param context mf.FormContext
---@return mf.Passage
function texts.from_object(where, _, context)
  return texts.passage(where, context.row.text)
end

---@param where string
---@param row table<string, string>
---@param is_padded boolean whether the table has spaces after its separators
---@return mf.Passage
function texts.from_row(where, row, is_padded)
  local passage = texts.passage(where, (not is_padded and row.margin or "") .. (row.text or ""))
  passage.id = row.id
  return passage
end

---@param line string trimmed
---@return string[]? texts if it is a JSON list of them
function texts.listed(line)
  local list = line:find '^%[%s*"' and text.from_json(line)
  for _, item in ipairs(list or {}) do
    if type(item) ~= "string" then
      return nil
    end
  end
  return list
end

---"Text, sound and pictures were lost." has a cell that names a column, and is no header.
---@param header mf.Header
---@return boolean
local function has_only_names(header)
  for _, cell in ipairs(header.cells) do
    if #text.tokenize(cell) > MOST_HEADING_WORDS or cell:find "[.?!]%s*$" then
      return false
    end
  end
  return true
end

---@param source mf.Source
---@param mapping mf.Mapping
---@return boolean
local function must_be_table(source, mapping)
  return next(mapping) ~= nil or source.name:lower():gsub("%.gz$", ""):find "%.[ct]sv$" ~= nil
end

---Where lines may be texts, a header must look like nothing else. Under a title it needs both "id" and "text".
---@param header mf.Header
---@param is_first boolean
---@return boolean
local function is_surely_header(header, is_first)
  local known = header.columns
  return (is_first and (known.text or header.width > 1) or known.text and known.id) and has_only_names(header) or false
end

---@param input mf.Entries
---@param mapping mf.Mapping
---@param line mf.Line
---@param is_first boolean
---@return mf.Header?
local function header_in(input, mapping, line, is_first)
  local header = tables.header(line.text, function(cells)
    return columns.find(cells, mapping)
  end)
  if not header or header.columns.text and must_be_table(input, mapping) then
    return header
  elseif not is_surely_header(header, is_first) then
    return nil
  elseif header.width == 1 or not is_first then
    text.note(strings.where(input, line.number), "this line is read as a table's header, and not as a text")
  end
  return header
end

---Any line is a text, so a table must be known before its first line is answered. Only a regular file is searched
---past that line, for a header under a title.
---@param input mf.Entries
---@param mapping mf.Mapping
---@param starts_json fun(line: string): boolean
---@return { number: integer, text: string, header: mf.Header }? nil if there is none, with every line put back
function texts.find_header(input, mapping, starts_json)
  local lines, is_other_form = {}, false
  for number, line in input.lines do
    if line:find "%S" then
      is_other_form = starts_json(strings.trim(line)) or marked.has_tags(line)
      local header = not is_other_form and header_in(input, mapping, { number = number, text = line }, not lines[1])
      if header then
        return { number = number, text = line, header = header }
      end
      lines[#lines + 1] = { number = number, text = line }
      if is_other_form or not input.is_file or #lines > tables.MAX_TITLE_LINES then
        break
      end
    end
  end
  if lines[1] and not is_other_form and must_be_table(input, mapping) then
    input:check_encoding(lines[1].text, lines[1].number)
    local cause =
      'the table has no header with a "text" column, and --columns text=NAME names that column; it starts %s'
    text.fail(strings.where(input, lines[1].number), cause:format(strings.quote(lines[1].text)))
  end
  input:put_back(lines)
  return nil
end

---The .txt files of a folder. One with brat's annotations beside it has its entities given.
---@param source mf.Source a folder
---@return mf.BratFiles[]
function texts.list(source)
  local list, annotations = {}, {}
  for _, path in ipairs(source.files) do
    annotations[path:lower():find "%.ann$" and path:sub(1, -5) or ""] = path
  end
  for _, path in ipairs(source.files) do
    local ending = path:lower():match "%.(%w+)$"
    if ending == "txt" then
      list[#list + 1] = { id = path, text = path, annotations = annotations[path:sub(1, -5)] }
    elseif not OTHER_ENDINGS[ending] then
      text.note(source.name, "a file's name does not end in .txt, so it is left out", strings.quote(path))
    end
  end
  if not list[1] then
    text.fail(source.name, "the folder has no .txt files")
  end
  return list
end

---@param source mf.Source
---@param files mf.BratFiles
---@return mf.Passage
function texts.read(source, files)
  local content, fault = source.read_file(files.text)
  local passage =
    texts.passage(source.name:gsub("/*$", "/", 1) .. files.text, content or text.fail(fault --[[@as string]]))
  passage.id = files.id
  return passage
end

return texts
