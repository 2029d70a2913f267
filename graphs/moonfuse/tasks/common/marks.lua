-- Splits a text into word pieces, with a mark before and after each of some spans.

local strings = require "moonfuse.tasks.common.strings"
local wordpiece = require "moonfuse.wordpiece"

---@class mf.MarkedSpan
---@field start integer
---@field stop integer
---@field mark string

---Where spans meet, those that end come first. Of two that start or end together, the one listed first is outside.
---@param spans mf.MarkedSpan[]
---@return { at: integer, order: integer }[] cuts whose order is a span's place in the list, negated at its end
local function cuts_of(spans)
  local cuts = {}
  for place, span in ipairs(spans) do
    table.insert(cuts, { at = span.start, order = place })
    table.insert(cuts, { at = span.stop, order = -place })
  end
  table.sort(cuts, function(a, b)
    return a.at < b.at or a.at == b.at and a.order < b.order
  end)
  return cuts
end

---@param content string
---@param spans mf.MarkedSpan[] which may nest and cross
---@param tokenizer mf.Tokenizer
---@return integer[] ids
---@return integer[] firsts the place among those of each span's opening mark
---@return integer[] lasts and of the end of its closing one
return function(content, spans, tokenizer)
  local slice, length = strings.slicer(content)
  local ids, firsts, lasts, done = {}, {}, {}, 0
  local function add(part) -- BPE's pieces of a word start with the space before it
    local pieces = part:find "%S" and wordpiece.tokenize(tokenizer, " " .. strings.trim(part)) or {}
    table.move(pieces, 1, #pieces, #ids + 1, ids)
  end
  for _, cut in ipairs(cuts_of(spans)) do
    local place = math.abs(cut.order)
    add(slice(done, cut.at))
    firsts[place] = cut.order > 0 and #ids + 1 or firsts[place]
    add(spans[place].mark)
    lasts[place], done = #ids, cut.at
  end
  add(slice(done, length))
  return ids, firsts, lasts
end
