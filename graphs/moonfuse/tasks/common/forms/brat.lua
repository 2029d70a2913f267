-- brat's standoff form: a folder in which each text, NAME.txt, has its annotations in NAME.ann, one a line.

local standoff = require "moonfuse.tasks.common.forms.standoff"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local brat = {}

local MAX_EQUIVALENTS = 100 -- in one line, whose facts grow with the square of this round figure

---What a passage has no room for, by the first letter of its id.
local IGNORED = {
  E = "an event is ignored, but its trigger is an entity",
  A = "an attribute is ignored",
  M = "an attribute is ignored",
  N = "a normalization is ignored",
  ["#"] = "an annotator's note is ignored",
}

---@class mf.BratDocument
---@field regions mf.Region[]
---@field links { where: string, from: string, to: string, label: string }[]
---@field triggers table<string, string> of the events, by their ids

---`T1<TAB>Type 0 5;9 14<TAB>the words`
---@param document mf.BratDocument
---@param where string
---@param id string
---@param rest string
local function read_text_bound(document, where, id, rest)
  local kind, numbers, quote = rest:match "^(%S+) +([%d; ]+)\t?(.*)$"
  local spans = {}
  for fragment in (numbers or ""):gmatch "[^;]+" do
    local start, stop = fragment:match "^ *(%d+) +(%d+) *$"
    spans[#spans + 1] = start and { tonumber(start), tonumber(stop) } or false
  end
  if not spans[1] or not spans[#spans] then
    text.fail(where, "expected an id, a tab, a type with its start and end, a tab and the text: T1\tPerson 0 3\tAda")
  end
  quote = quote:find "%S" and quote or nil
  table.insert(document.regions, { id = id, spans = spans, quote = quote, type = kind, where = where })
end

---`R1<TAB>Label Arg1:T1 Arg2:T2`. With other names for its roles, the first is the head.
---@param document mf.BratDocument
---@param where string
---@param _ string
---@param rest string
local function read_relation(document, where, _, rest)
  local label, first_role, from, second_role, to = rest:match "^(%S+) +([^%s:]+):(%S+) +([^%s:]+):(%S+)"
  if not label or rest:find "^%S+ +%S+ +%S+ +%S" then
    text.fail(where, "expected an id, a tab, a label and two arguments: R1\tlives_in Arg1:T1 Arg2:T2")
  elseif first_role:lower() == "arg2" and second_role:lower() == "arg1" then
    from, to = to, from
  end
  table.insert(document.links, { where = where, from = from, to = to, label = label })
end

---`*<TAB>Label T1 T2 T3` holds between each two, both ways. "Equiv" itself only says that they are one thing.
---@param document mf.BratDocument
---@param where string
---@param _ string
---@param rest string
local function read_equivalence(document, where, _, rest)
  local label, others = rest:match "^(%S*)([^\t]*)"
  local ids = {}
  for id in others:gmatch "%S+" do
    ids[#ids + 1] = id
  end
  if label == "Equiv" then
    return text.note(where, "an Equiv is ignored, and its mentions stay separate entities")
  elseif #ids > MAX_EQUIVALENTS then
    text.fail(where, ("the relation joins %d entities, and the limit is %d"):format(#ids, MAX_EQUIVALENTS))
  end
  for _, from in ipairs(ids) do
    for _, to in ipairs(ids) do
      document.links[#document.links + 1] = from ~= to and { where = where, from = from, to = to, label = label } or nil
    end
  end
end

local READERS = { T = read_text_bound, R = read_relation, ["*"] = read_equivalence }

---@param path string
---@param annotations string
---@return mf.BratDocument
local function read_annotations(path, annotations)
  local document, number = { regions = {}, links = {}, triggers = {} }, 0
  for line in annotations:gsub("^\u{FEFF}", ""):gsub("\r\n?", "\n"):gmatch "[^\n]*" do
    number = number + 1
    local where, id, rest = path .. ":" .. number, line:match "^%s*(%S*)%s*(.*)$"
    local letter = (id:find "^[%a#]%d" or id == "*" or id:find "^#") and id:sub(1, 1)
    if READERS[letter] then
      READERS[letter](document, where, id, rest)
    elseif IGNORED[letter] then
      document.triggers[id] = letter == "E" and rest:match "^[^%s:]+:(%S+)" or nil
      text.note(where, IGNORED[letter], strings.quote(rest))
    elseif id ~= "" then
      text.fail(where, ("cannot read %s: brat's ids start with T, R, E, A, M, N, # or *"):format(strings.quote(line)))
    end
  end
  return document
end

---@param source mf.Source
---@param path string
---@return string
local function read_file(source, path)
  local content, fault = source.read_file(path)
  return content or text.fail(fault --[[@as string]])
end

---@class mf.BratFiles
---@field id string their path, without its ending
---@field text? string
---@field annotations? string

---@param source mf.Source
---@param files mf.BratFiles
---@return mf.Passage?
function brat.read(source, files)
  local where = source.name:gsub("/*$", "/", 1) .. (files.annotations or files.text)
  if not files.annotations then
    text.note(where, "a text has no .ann file, and is left out")
    return nil
  elseif not files.text then
    text.fail(where, "there is no .txt file of the same name")
  end
  local content, document = read_file(source, files.text), read_annotations(where, read_file(source, files.annotations))
  local annotated = standoff.read(where, content, document.regions)
  annotated.passage.id, annotated.passage.facts = files.id, {}
  for _, link in ipairs(source.labelled and document.links or {}) do
    annotated:link(
      link.where,
      document.triggers[link.from] or link.from,
      document.triggers[link.to] or link.to,
      link.label
    )
  end
  return annotated.passage
end

---@param source mf.Source a folder
---@return mf.BratFiles[]
function brat.list(source)
  local list, by_id, has_annotations = {}, {}, false
  for _, path in ipairs(source.files) do
    local id, ending = path:match "^(.+)%.(%a%a%a)$"
    local kind = ending and ({ txt = "text", ann = "annotations" })[ending:lower()]
    if kind then
      list[#list + 1] = not by_id[id] and { id = id } or nil
      by_id[id] = by_id[id] or list[#list]
      by_id[id][kind], has_annotations = path, has_annotations or kind == "annotations"
    end
  end
  if not has_annotations then
    local found = source.files[1] and "its first file is " .. strings.quote(source.files[1]) or "it is empty"
    text.fail(source.name, "a folder is read as brat's .txt and .ann files, and this one has no .ann file; " .. found)
  end
  return list
end

return brat
