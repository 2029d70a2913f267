-- The forms that a JSON object may have. The first that matches reads it.

local columns = require "moonfuse.tasks.common.columns"
local marked = require "moonfuse.tasks.common.forms.marked"
local plain = require "moonfuse.tasks.plain"
local rows = require "moonfuse.tasks.common.forms.rows"
local text = require "moonfuse.text"
local texts = require "moonfuse.tasks.common.forms.texts"
local triples = require "moonfuse.tasks.common.forms.triples"

local objects = {}

---@class mf.FormContext
---@field labelled boolean
---@field mapping mf.Mapping
---@field takes_texts? boolean whether a text may come without entities
---@field row table<string, any> the object's keys as a table's columns

---@class mf.Form
---@field name string
---@field matches fun(object: table, row: table<string, any>): boolean
---@field read fun(where: string, object: table, context: mf.FormContext): mf.Passage? nil leaves it out

---@type mf.Form
local FLAT = {
  name = "a table's row",
  matches = function(object, row)
    local has_pair = row.head or row.tail or rows.has_side(row, "head") and rows.has_side(row, "tail")
    return type(row.text) == "string" and not object.entities and (has_pair ~= false or marked.has_tags(row.text))
  end,
  read = function(where, _, context)
    return rows.read(where, context.row)
  end,
}

---@type mf.Form
local PLAIN = {
  name = "the plain form",
  matches = function(object, row)
    return object.entities ~= nil and type(row.text) == "string"
  end,
  read = function(where, object, context)
    return plain.read(where, { text = context.row.text, entities = object.entities, relations = object.relations })
  end,
}

---@type mf.Form[]
local FORMS = {
  require "moonfuse.tasks.common.forms.docred",
  triples.wikidata,
  triples.casrel,
  require "moonfuse.tasks.common.forms.fewrel",
  require "moonfuse.tasks.common.forms.open_nre",
  require "moonfuse.tasks.common.forms.tacred",
  FLAT,
  require "moonfuse.tasks.common.forms.spert",
  require "moonfuse.tasks.common.forms.label_studio",
  require "moonfuse.tasks.common.forms.doccano",
  require "moonfuse.tasks.common.forms.prodigy",
  PLAIN,
}

---@return string the names of the forms, for a message
function objects.names()
  local names = {}
  for at, form in ipairs(FORMS) do
    names[at] = form.name
  end
  return table.concat(names, ", ", 1, #names - 1) .. " or " .. names[#names]
end

---@param where string
---@param object table
---@param context mf.FormContext
---@return any never
local function refuse(where, object, context)
  local keys = columns.sorted_keys(object)
  local lack = type(context.row.text) == "string"
      and 'the object needs "entities", which only a trained `joint` model can find'
    or 'the object needs "text", a string'
  local cause = "%s. It has %s, and JSON is read as %s. --columns maps other keys to text, head, tail and relation"
  text.fail(where, cause:format(lack, keys[1] and "the keys " .. columns.list(keys) or "no keys", objects.names()))
end

---@param object table
---@param context mf.FormContext
---@return (fun(where: string, object: table, context: mf.FormContext): mf.Passage?)?
local function reader_of(object, context)
  for _, form in ipairs(FORMS) do
    if form.matches(object, context.row) then
      return form.read
    end
  end
  return context.takes_texts and type(context.row.text) == "string" and texts.from_object or nil
end

---@param where string
---@param object table
---@param reading { labelled: boolean, mapping: mf.Mapping, takes_texts: boolean? }
---@return mf.Passage? nil if it is left out
function objects.read(where, object, reading)
  local row = columns.row_of(where, object, reading.mapping)
  local context =
    { labelled = reading.labelled, mapping = reading.mapping, takes_texts = reading.takes_texts, row = row }
  local read = reader_of(object, context) or refuse(where, object, context)
  local passage = read(where, object, context)
  if passage then
    passage.title = type(object.title) == "string" and object.title or nil
    passage.id = passage.id or row.id or passage.title
  end
  return passage
end

return objects
