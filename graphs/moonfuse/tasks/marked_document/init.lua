-- The document task for a pretrained encoder, which reads word pieces with a mark round each mention. docs/tasks.md
-- lists what it gives the graph.

local constructor = require "moonfuse.tasks.common.constructor"
local encoding = require "moonfuse.tasks.common.encoding"
local is = require "moonfuse.kinds"
local labeller = require "moonfuse.tasks.document.labeller"
local mark = require "moonfuse.tasks.common.marks"
local preparation = require "moonfuse.tasks.common.preparation"
local wordpiece = require "moonfuse.wordpiece"

---@class mf.MarkedDocumentConfig: mf.LabellerConfig
---@field max_length integer of a window
---@field mark string

---@class mf.MarkedDocumentState: mf.DocumentState
---@field encoding mf.Encoding

---@class mf.MarkedMention: mf.MarkedSpan
---@field entities integer[] the numbers of those that it mentions, from 0

---A span is marked once, however often it is listed and for however many entities.
---@param config mf.MarkedDocumentConfig
---@param document mf.Passage
---@param places integer[]
---@return mf.MarkedMention[] in the order of the text, and the longest first
local function mentions_of(config, document, places)
  local spans, by_ends = {}, {}
  for number, place in ipairs(places) do
    for _, mention in ipairs(document.entities[place].mentions) do
      local key = mention.start .. " " .. mention.stop
      if not by_ends[key] then
        by_ends[key] = { start = mention.start, stop = mention.stop, mark = config.mark, entities = {} }
        spans[#spans + 1] = by_ends[key]
      end
      local entities = by_ends[key].entities
      entities[#entities + 1] = entities[#entities] ~= number - 1 and number - 1 or nil
    end
  end
  table.sort(spans, function(a, b)
    return a.start < b.start or a.start == b.start and a.stop > b.stop
  end)
  return spans
end

---Lays the windows end to end, each between [CLS] and [SEP]. All but the last are full, and neighbours overlap by half.
---@param pieces integer[]
---@param room integer the pieces of a window
---@param stride integer
---@param tokenizer mf.Tokenizer
---@return integer[] ids
---@return integer count of the windows
local function lay_windows(pieces, room, stride, tokenizer)
  local ids, count = {}, 1 + math.max(0, math.ceil((#pieces - room) / stride))
  for start = 0, (count - 1) * stride, stride do
    table.insert(ids, wordpiece.id(tokenizer, "[CLS]"))
    table.move(pieces, start + 1, math.min(start + room, #pieces), #ids + 1, ids)
    table.insert(ids, wordpiece.id(tokenizer, "[SEP]"))
  end
  return ids, count
end

---A mention counts in the last window that it starts in, and in any earlier one that holds all of it.
---@param config mf.MarkedDocumentConfig
---@param document mf.Passage
---@param places integer[]
---@param state mf.MarkedDocumentState
---@return mf.Example
local function encode(config, document, places, state)
  local tokenizer, mentions = state.encoding.tokenizer, mentions_of(config, document, places)
  local pieces, firsts, lasts = mark(document.text, mentions, tokenizer)
  encoding.note_unknown(document.where, tokenizer, pieces)
  local room = math.min(config.max_length, state.encoding.options.positions) - 2
  local stride = math.ceil(room / 2)
  local ids, windows = lay_windows(pieces, room, stride, tokenizer)
  local example = { ids = ids, mention_at = {}, mention_entity = {} }
  for at, mention in ipairs(mentions) do
    local latest = math.min(math.floor((firsts[at] - 1) / stride), windows - 1)
    local earliest = math.max(0, math.min(latest, math.ceil((lasts[at] - room) / stride)))
    for window = earliest, latest do
      for _, entity in ipairs(mention.entities) do
        table.insert(example.mention_at, window * (room + 2) + firsts[at] - window * stride)
        table.insert(example.mention_entity, entity)
      end
    end
  end
  return example
end

---@param prepared mf.Preparation
---@param settings mf.Settings
local function prepare(_, prepared, _, settings)
  preparation.add_encoder(prepared, settings)
end

local SETTINGS = {
  is.string("scores", "logits"),
  is.whole(8)("max_length", 512),
  is.string("mark", "*"),
  is.boolean("dense_labels", false),
}

return constructor("the marked-document task", SETTINGS, function(config)
  return labeller(config, { prepare = prepare, encode = encode })
end)
