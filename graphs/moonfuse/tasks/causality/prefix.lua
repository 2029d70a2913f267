-- The tokens before the text, in which each event type has a marker.

local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"
local wordpiece = require "moonfuse.wordpiece"

local prefix = {}

---@class mf.Prefix
---@field prefix integer[] the ids, from [CLS] to [SEP]
---@field type_at integer[] the places of the markers, from 0
---@field name_ids? integer[][] where the markers stand alone: the pieces of each type's name, padded to one length
---@field name_weights? number[][] which average those

---The unused piece that stands for a type.
---@param tokenizer mf.Tokenizer
---@param number integer
---@param count integer of the types
---@return integer
local function marker_of(tokenizer, number, count)
  local cause = "each of the %d event types needs a piece such as [unused1], and its vocabulary has %d"
  return vocabulary.ids(tokenizer.pieces)[("[unused%d]"):format(number)]
    or text.fail("the pretrained model", cause:format(count, number - 1))
end

---[CLS] name M name M ... [SEP], where each M is an unused piece.
---@param types string[]
---@param tokenizer mf.Tokenizer
---@return mf.Prefix
function prefix.with_names(types, tokenizer)
  local ids, type_at = { wordpiece.id(tokenizer, "[CLS]") }, {}
  for number, name in ipairs(types) do
    local pieces = wordpiece.tokenize(tokenizer, name)
    table.move(pieces, 1, #pieces, #ids + 1, ids)
    type_at[number] = #ids
    table.insert(ids, marker_of(tokenizer, number, #types))
  end
  table.insert(ids, wordpiece.id(tokenizer, "[SEP]"))
  return { prefix = ids, type_at = type_at }
end

---[CLS] M M ... [SEP], where the graph makes each M's vector from its type's name. Its id is never read.
---@param types string[]
---@param tokenizer mf.Tokenizer
---@return mf.Prefix
function prefix.of_markers(types, tokenizer)
  local filler, names, longest = wordpiece.id(tokenizer, "[CLS]"), {}, 1
  for number, name in ipairs(types) do
    names[number] = wordpiece.tokenize(tokenizer, name)
    longest = math.max(longest, #names[number])
  end
  local made = { prefix = { filler }, type_at = {}, name_ids = {}, name_weights = {} }
  for number, name in ipairs(names) do
    local ids, weights = {}, {}
    for at = 1, longest do
      ids[at], weights[at] = name[at] or filler, name[at] and 1 / #name or 0.0
    end
    made.prefix[number + 1], made.type_at[number] = filler, number
    made.name_ids[number], made.name_weights[number] = ids, weights
  end
  table.insert(made.prefix, wordpiece.id(tokenizer, "[SEP]"))
  return made
end

return prefix
