-- SpERT's objects: `tokens`, `entities` whose `start` and `end` count them, and `relations` between their places.

local plain = require "moonfuse.tasks.plain"
local text = require "moonfuse.text"
local tokens = require "moonfuse.tasks.common.forms.tokens"

local spert = { name = "SpERT" }

---An object that also has a text is in the plain form instead, if its entities have names or lie past the tokens.
---@param object table
---@param row table<string, any>
---@return boolean
function spert.matches(object, row)
  if
    not (plain.is_list(object.tokens) and type(object.tokens[1] or "") == "string" and plain.is_list(object.entities))
  then
    return false
  end
  for _, entity in ipairs(row.text and object.entities or {}) do
    local stop = type(entity) == "table" and not (entity.name or entity.text) and math.tointeger(entity["end"])
    if not stop or stop > #object.tokens then
      return false
    end
  end
  return not row.text or object.entities[1] ~= nil
end

---@param where string
---@param object table
---@return mf.Passage
function spert.read(where, object)
  local sentence, wanted = tokens.join(where, object.tokens), {}
  for at, entity in ipairs(object.entities) do
    if type(entity) ~= "table" or not (entity.start and entity["end"]) then
      text.fail(where, 'beside "tokens", each entity needs a "start" and an "end", which count them')
    end
    wanted[at] = { name = entity.name or entity.text, span = { entity.start, entity["end"] } }
  end
  local passage = { where = where, id = object.orig_id, text = sentence.text, entities = sentence:entities(wanted) }
  for at, entity in ipairs(object.entities) do
    passage.entities[at].type = plain.type(where, entity.type or entity.label)
  end
  passage.facts = plain.facts(where, object)
  return passage
end

return spert
