-- The sentence task for a pretrained encoder, which reads word pieces with a mark round each entity. docs/tasks.md
-- lists what it gives the graph.

local classifier = require "moonfuse.tasks.sentence.classifier"
local constructor = require "moonfuse.tasks.common.constructor"
local encoding = require "moonfuse.tasks.common.encoding"
local is = require "moonfuse.kinds"
local preparation = require "moonfuse.tasks.common.preparation"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local wordpiece = require "moonfuse.wordpiece"

---@class mf.MarkedState: mf.RelationState
---@field encoding mf.Encoding

---@alias mf.Piece { id: integer, head: boolean, tail: boolean }

---The text's pieces and the marks, with the entities that each belongs to.
---@param sentence string
---@param spans { head: mf.Span, tail: mf.Span }
---@param marks { head: string, tail: string }
---@param tokenizer mf.Tokenizer
---@return mf.Piece[]
local function marked_pieces(sentence, spans, marks, tokenizer)
  local cuts = {}
  for rank, side in ipairs { "head", "tail" } do
    table.insert(cuts, { at = spans[side][1], side = side, opens = true, order = 2 + rank })
    table.insert(cuts, { at = spans[side][2], side = side, opens = false, order = 3 - rank })
  end
  table.sort(cuts, function(a, b)
    return a.at < b.at or a.at == b.at and a.order < b.order
  end)
  local pieces, within, byte = {}, { head = false, tail = false }, 1
  local function add(part) -- BPE's pieces of a word start with the space before it
    for _, id in ipairs(part:find "%S" and wordpiece.tokenize(tokenizer, " " .. strings.trim(part)) or {}) do
      pieces[#pieces + 1] = { id = id, head = within.head, tail = within.tail }
    end
  end
  for _, cut in ipairs(cuts) do
    local stop = utf8.offset(sentence, cut.at + 1)
    add(sentence:sub(byte, stop - 1))
    within[cut.side], byte = true, stop
    add(marks[cut.side])
    within[cut.side] = cut.opens
  end
  add(sentence:sub(byte))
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

---@param config { max_length: integer, head_mark: string, tail_mark: string }
---@param passage mf.Passage
---@param spans { head: mf.Span, tail: mf.Span }
---@param state mf.MarkedState
---@return mf.Example
local function encode_pair(config, passage, spans, state)
  local tokenizer, room = state.encoding.tokenizer, math.min(config.max_length, state.encoding.options.positions) - 2
  local pieces = marked_pieces(passage.text, spans, { head = config.head_mark, tail = config.tail_mark }, tokenizer)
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
    return encode_pair(config, passage, { head = { head.start, head.stop }, tail = { tail.start, tail.stop } }, state)
  end
end

---@param passages mf.Passage[]
---@param settings mf.Settings
---@return mf.Preparation
local function prepare(_, passages, settings)
  local prepared = preparation.labels(passages, settings)
  local found = encoding.of(settings)
  prepared.state.tokenizer, prepared.state.encoding = found.tokenizer.merges and "BPE" or "WordPiece", found
  return encoding.add_options(prepared, settings)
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
