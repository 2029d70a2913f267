-- FewRel's file: one object, with a list of examples under each relation. An example has `tokens`, and `h` and `t`,
-- each of which is a name in lower case, an id, and the tokens of each mention.

local marked = require "moonfuse.tasks.common.forms.marked"
local plain = require "moonfuse.tasks.plain"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local tokens = require "moonfuse.tasks.common.forms.tokens"

local fewrel = { name = "FewRel" }

---Whether it is an example.
---@param object any
---@return boolean
function fewrel.matches(object)
  return type(object) == "table" and object.tokens ~= nil and type(object.h) == "table" and object.h[1] ~= nil
end

---The examples of a whole file, in its order.
---@param where string
---@param object table
---@param relations string[] its keys, in order
---@return { where: string, object: any }[]? examples nil if it is not such a file
function fewrel.examples(where, object, relations)
  local has_example = false
  for _, list in pairs(object) do
    if not plain.is_list(list) then
      return nil
    end
    has_example = has_example or fewrel.matches(list[1])
  end
  local examples = {}
  for _, relation in ipairs(has_example and relations or {}) do
    for at, example in ipairs(object[relation] or {}) do
      example = type(example) == "table" and example or {}
      example.relation = relation
      examples[#examples + 1] =
        { where = ("%s: item %d of %s"):format(where, at, strings.quote(relation)), object = example }
    end
  end
  return has_example and examples or nil
end

---@param sentence mf.Tokenized
---@param value any
---@return mf.Entity
local function read_entity(sentence, value)
  local where, entity, spans = sentence.where, nil, {}
  local has_mentions = type(value) == "table" and plain.is_list(value[3]) and value[3][1] ~= nil
  for at, places in ipairs(has_mentions and value[3] or { {} }) do
    if not plain.is_list(places) or not places[1] or type(value[1]) ~= "string" then
      text.fail(where, '"h" and "t" must each be a name, an id and lists of tokens, such as ["ada", "Q7259", [[0]]]')
    end
    local mention = sentence:entity_between(places[1], places[#places])
    if places[#places] - places[1] + 1 ~= #places then
      text.note(where, "a mention has gaps, and is read from its start to its end", strings.quote(mention.name))
    elseif at == 1 then
      tokens.name_checker(where, sentence.text, "words")(value[1], mention.name)
    end
    entity, spans[at] = entity or mention, mention.spans[1]
  end
  ---@cast entity mf.Entity
  entity.spans, entity.key = spans, type(value[2]) == "string" and value[2]:find "%S" and value[2] or nil
  return entity
end

---@param where string
---@param object table
---@return mf.Passage
function fewrel.read(where, object)
  local sentence = tokens.join(where, object.tokens)
  local head, tail = read_entity(sentence, object.h), read_entity(sentence, object.t)
  return marked.pair(where, sentence.text, head, tail, object.relation)
end

return fewrel
