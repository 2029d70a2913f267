-- TACRED's objects: `token`, and the first and last tokens of a subject and an object.

local marked = require "moonfuse.tasks.common.forms.marked"
local plain = require "moonfuse.tasks.plain"
local tokens = require "moonfuse.tasks.common.forms.tokens"

local tacred = { name = "TACRED" }

---Brackets as the Penn Treebank spells them. They are turned back, since later texts will have real ones.
local BRACKETS =
  { ["-LRB-"] = "(", ["-RRB-"] = ")", ["-LSB-"] = "[", ["-RSB-"] = "]", ["-LCB-"] = "{", ["-RCB-"] = "}" }

---@param object table
---@return boolean
function tacred.matches(object)
  return (object.subj_start or object.obj_start) ~= nil and type(object.token or object.tokens) == "table"
end

---@param where string
---@param object table
---@param context mf.FormContext
---@return mf.Passage
function tacred.read(where, object, context)
  local words = object.token or object.tokens
  for at, word in ipairs(words) do
    words[at] = type(word) == "string" and BRACKETS[word:upper()] or word
  end
  local sentence = tokens.join(where, words)
  local function entity(side)
    local found = sentence:entity_between(object[side .. "_start"], object[side .. "_end"])
    found.type = plain.type(where, object[side .. "_type"])
    return found
  end
  return marked.pair(where, sentence.text, entity "subj", entity "obj", context.row.relation)
end

return tacred
