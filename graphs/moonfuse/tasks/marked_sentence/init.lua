-- The sentence task for a pretrained encoder, which reads word pieces with a mark round each entity. docs/tasks.md
-- lists what it gives the graph.

local classifier = require "moonfuse.tasks.sentence.classifier"
local constructor = require "moonfuse.tasks.common.constructor"
local encoding = require "moonfuse.tasks.common.encoding"
local is = require "moonfuse.kinds"
local mark = require "moonfuse.tasks.common.marks"
local preparation = require "moonfuse.tasks.common.preparation"
local text = require "moonfuse.text"
local wordpiece = require "moonfuse.wordpiece"

---@class mf.MarkedState: mf.RelationState
---@field encoding mf.Encoding

---@alias mf.Piece { id: integer, head: boolean, tail: boolean }

---The text's pieces and the marks, with the entities that each belongs to.
---@param sentence string
---@param spans mf.MarkedSpan[] the head and the tail
---@param tokenizer mf.Tokenizer
---@return mf.Piece[]
local function marked_pieces(sentence, spans, tokenizer)
  local pieces, ids, firsts, lasts = {}, mark(sentence, spans, tokenizer)
  for at, id in ipairs(ids) do
    pieces[at] = { id = id, head = firsts[1] <= at and at <= lasts[1], tail = firsts[2] <= at and at <= lasts[2] }
  end
  return pieces
end

---Keeps the pieces that lie nearest to where an entity starts or ends, so that both always remain.
---@param pieces mf.Piece[]
---@param room integer
---@return mf.Piece[]
local function nearest_pieces(pieces, room)
  local edges, order, distances, kept = {}, {}, {}, {}
  for at, piece in ipairs(pieces) do
    local before, after = pieces[at - 1] or {}, pieces[at + 1] or {}
    local is_edge = piece.head and not (before.head and after.head) or piece.tail and not (before.tail and after.tail)
    edges[#edges + 1] = is_edge and at or nil
  end
  for at = 1, #pieces do
    order[at], distances[at] = at, math.huge
    for _, edge in ipairs(edges) do
      distances[at] = math.min(distances[at], math.abs(at - edge))
    end
  end
  table.sort(order, function(a, b)
    return distances[a] < distances[b] or distances[a] == distances[b] and a < b
  end)
  order = table.move(order, 1, room, 1, {})
  table.sort(order)
  for place, at in ipairs(order) do
    kept[place] = pieces[at]
  end
  return kept
end

---@param pieces mf.Piece[]
---@param side "head"|"tail"
---@return number[] weights that average the entity's pieces, with 0 for [CLS] and [SEP]
local function pool_of(pieces, side)
  local weights, count = { 0 }, 0
  for _, piece in ipairs(pieces) do
    count = count + (piece[side] and 1 or 0)
  end
  for at, piece in ipairs(pieces) do
    weights[at + 1] = piece[side] and 1 / count or 0
  end
  weights[#weights + 1] = 0
  return weights
end

---@param config { max_length: integer }
---@param passage mf.Passage
---@param spans mf.MarkedSpan[]
---@param state mf.MarkedState
---@return mf.Example
local function encode_pair(config, passage, spans, state)
  local tokenizer, room = state.encoding.tokenizer, math.min(config.max_length, state.encoding.options.positions) - 2
  local pieces = marked_pieces(passage.text, spans, tokenizer)
  if #pieces > room then
    text.note(passage.where, "a text is too long, and is cut to the pieces around its two entities")
    pieces = nearest_pieces(pieces, room)
  end
  local ids = { wordpiece.id(tokenizer, "[CLS]") }
  for at, piece in ipairs(pieces) do
    ids[at + 1] = piece.id
  end
  ids[#ids + 1] = wordpiece.id(tokenizer, "[SEP]")
  encoding.note_unknown(passage.where, tokenizer, ids)
  return { ids = ids, head_pool = pool_of(pieces, "head"), tail_pool = pool_of(pieces, "tail") }
end

---@param config { max_length: integer, head_mark: string, tail_mark: string }
---@param passage mf.Passage
---@param state mf.MarkedState
---@return mf.EncodePair
local function encoder(config, passage, state)
  return function(head, tail)
    local spans = {
      { start = head.start, stop = head.stop, mark = config.head_mark },
      { start = tail.start, stop = tail.stop, mark = config.tail_mark },
    }
    return encode_pair(config, passage, spans, state)
  end
end

---@param passages mf.Passage[]
---@param settings mf.Settings
---@return mf.Preparation
local function prepare(_, passages, settings)
  return preparation.add_encoder(preparation.labels(passages, settings), settings)
end

local SETTINGS = {
  is.string("scores", "logits"),
  is.whole(8)("max_length", 512),
  is.string("head_mark", "$"),
  is.string("tail_mark", "#"),
}

return constructor("the marked-sentence task", SETTINGS, function(config)
  return classifier(config, prepare, encoder)
end)
