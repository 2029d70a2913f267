-- Cuts a text into the windows that the model reads. A sentence is one, unless it is too long: its windows then
-- overlap by half.

local encoding = require "moonfuse.tasks.common.encoding"
local sentences = require "moonfuse.tasks.joint.sentences"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local wordpiece = require "moonfuse.wordpiece"

local windows = {}

-- How a word is written, which an encoder that lower-cases text cannot see.
local EDGE, LOWER, CAPITALISED, CAPITALS, NUMBER, OTHER = 0, 1, 2, 3, 4, 5
local SHAPES = 6

---@class mf.Window
---@field starts integer[] of its words, in characters of the whole text
---@field stops integer[]
---@field is_cut_before boolean whether its first word may be the middle of an entity
---@field is_cut_after boolean

---@class mf.WindowInputs
---@field ids integer[]
---@field piece integer[] each word's first, as a place in `ids` from 0
---@field shape integer[] of each word together with its two neighbours

---A sentence's words, in characters from its own start.
---@class mf.SentenceWords
---@field starts integer[]
---@field stops integer[]
---@field shapes integer[]
---@field ids integer[]
---@field pieces integer[] each word's first, as a place in `ids`; then one past the last

---@param word string
---@return integer
local function shape_of(word)
  local category = text.category(utf8.codepoint(word))
  if category == "Lu" or category == "Lt" then
    local second = utf8.offset(word, 2)
    return second <= #word and text.category(utf8.codepoint(word, second)) == "Ll" and CAPITALISED or CAPITALS
  end
  return category:find "^L" and LOWER or category:find "^N" and NUMBER or OTHER
end

---One piece may hold several words, as `."` does, and they then share it.
---@param where string
---@param sentence string
---@param tokenizer mf.Tokenizer
---@return mf.SentenceWords
local function words_of(where, sentence, tokenizer)
  local ids, _, piece_stops = wordpiece.tokenize(tokenizer, sentence)
  local _, starts, stops = text.tokenize(sentence)
  local slice, shapes, pieces, piece = strings.slicer(sentence), {}, {}, 1
  for at, start in ipairs(starts) do
    while piece < #ids and piece_stops[piece] <= start do
      piece = piece + 1
    end
    shapes[at], pieces[at] = shape_of(slice(start, stops[at])), piece
  end
  pieces[#starts + 1] = #ids + 1
  encoding.note_unknown(where, tokenizer, ids)
  return { starts = starts, stops = stops, shapes = shapes, ids = ids, pieces = pieces }
end

---@param words mf.SentenceWords
---@param first integer
---@param last integer
---@param state mf.JointState
---@return mf.WindowInputs
local function inputs_of(words, first, last, state)
  local tokenizer, from, shapes = state.encoding.tokenizer, words.pieces[first], words.shapes
  local to =
    math.min(math.max(words.pieces[last + 1] - 1, words.pieces[last]), from + state.most_pieces - 1, #words.ids)
  local inputs =
    { ids = table.move(words.ids, from, to, 2, { wordpiece.id(tokenizer, "[CLS]") }), piece = {}, shape = {} }
  table.insert(inputs.ids, wordpiece.id(tokenizer, "[SEP]"))
  for at = first, last do
    inputs.piece[at - first + 1] = words.pieces[at] - from + 1
    inputs.shape[at - first + 1] = ((shapes[at - 1] or EDGE) * SHAPES + shapes[at]) * SHAPES + (shapes[at + 1] or EDGE)
  end
  return inputs
end

---The last word that fits in a window. The first always does, though it may lose some pieces.
---@param words mf.SentenceWords
---@param first integer
---@param state mf.JointState
---@return integer
local function last_that_fits(words, first, state)
  local last, most = first, math.min(#words.starts, first + state.most_words - 1)
  while last < most and words.pieces[last + 2] - words.pieces[first] <= state.most_pieces do
    last = last + 1
  end
  return last
end

---"Yahoo! Japan" is one name, if the data says so.
---@param entities mf.Entity[]
---@return table<integer, true> the characters that continue a mention
local function within_mentions(entities)
  local is_within = {}
  for _, entity in ipairs(entities) do
    for _, mention in ipairs(entity.mentions) do
      for at = mention.start + 1, mention.stop - 1 do
        is_within[at] = true
      end
    end
  end
  return is_within
end

---@param passage mf.Passage
---@param known mf.Entity[] those of its entities that the model may be told of
---@param state mf.JointState
---@param visit fun(window: mf.Window, inputs: mf.WindowInputs) in the order of the text
function windows.each(passage, known, state, visit)
  local split = state.by_sentences and sentences.split or sentences.whole
  for _, sentence in ipairs(split(passage.text, within_mentions(known))) do
    local words, first, last = words_of(passage.where, sentence.text, state.encoding.tokenizer), 1, 0
    while last < #words.starts do
      last = last_that_fits(words, first, state)
      local window = { starts = {}, stops = {}, is_cut_before = first > 1, is_cut_after = last < #words.starts }
      for at = first, last do
        window.starts[at - first + 1] = sentence.start + words.starts[at]
        window.stops[at - first + 1] = sentence.start + words.stops[at]
      end
      visit(window, inputs_of(words, first, last, state))
      first = first + math.max(1, math.floor((last - first + 1) / 2))
    end
  end
end

return windows
