-- The parts of what a task's `review` gives for report.html.

local vocabulary = require "moonfuse.tasks.vocabulary"

local review = {}

-- Round figures that keep the page short enough to read.
local MOST_MISTAKES, MOST_LABELS = 20, 24
local MOST_MARKS = 20 -- of one entity
local CONTEXT = 120 -- characters that are shown on each side of a mark

---@alias mf.Role "first"|"second"
---@alias mf.Mark { first: integer, last: integer, role: mf.Role } in bytes, from 1
---@alias mf.Stretch { text: string, role: mf.Role? }
---@alias mf.Mistake { where: string, pieces: mf.Stretch[], gold: string, answer: string, confidence: number? }
---@alias mf.Confusion { labels: string[], counts: integer[][] } by gold label, then by answer

---@class mf.Review
---@field mistakes? mf.Mistake[]
---@field confusion? mf.Confusion
---@field curve? [number, number][] recalls and precisions, as percentages
---@field first? string what that role marks, if not the head
---@field second? string

---@param stretch string
---@return string
local function shortened(stretch)
  if utf8.len(stretch) <= 3 * CONTEXT then
    return stretch
  end
  return stretch:sub(1, utf8.offset(stretch, CONTEXT + 1) - 1) .. " … " .. stretch:sub(utf8.offset(stretch, -CONTEXT))
end

---Of marks that overlap, the first is kept.
---@param text string
---@param marks mf.Mark[]
---@return mf.Stretch[]
function review.pieces(text, marks)
  table.sort(marks, function(a, b)
    return a.first < b.first or a.first == b.first and a.last > b.last
  end)
  local pieces, done = {}, 0
  for _, mark in ipairs(marks) do
    if mark.first > done then
      pieces[#pieces + 1] = { text = shortened(text:sub(done + 1, mark.first - 1)) }
      pieces[#pieces + 1], done = { text = text:sub(mark.first, mark.last), role = mark.role }, mark.last
    end
  end
  pieces[#pieces + 1] = { text = shortened(text:sub(done + 1)) }
  return pieces
end

---Marks where a name first stands.
---@param marks mf.Mark[]
---@param text string
---@param name string
---@param role mf.Role
function review.mark_name(marks, text, name, role)
  local first, last = text:lower():find(name:lower():gsub("%p", "%%%0"):gsub("%%_", "[_ ]") .. "")
  marks[#marks + 1] = first and { first = first, last = last, role = role }
end

---The passage's text, with the mentions of two of its entities marked.
---@param passage mf.Passage
---@param pair mf.Pair
---@return mf.Stretch[]
function review.of_pair(passage, pair)
  local marks, text = {}, passage.quoted or passage.text
  for at, place in ipairs { pair.head, pair.tail } do
    for _, mention in ipairs(table.move(passage.entities[place].mentions, 1, MOST_MARKS, 1, {})) do
      marks[#marks + 1] = {
        first = utf8.offset(text, mention.start + 1),
        last = utf8.offset(text, mention.stop + 1) - 1,
        role = at == 1 and "first" or "second",
      }
    end
  end
  return review.pieces(text, marks)
end

---The most confident of some wrong answers. Only those are described.
---@param wrong { confidence: number }[]
---@param describe fun(one: any): mf.Mistake
---@return mf.Mistake[]
function review.worst(wrong, describe)
  local order, mistakes = {}, {}
  for at, one in ipairs(wrong) do
    order[#order + 1] = one.confidence == one.confidence and at or nil
  end
  table.sort(order, function(a, b)
    return wrong[a].confidence > wrong[b].confidence or wrong[a].confidence == wrong[b].confidence and a < b
  end)
  for place = 1, math.min(#order, MOST_MISTAKES) do
    mistakes[place] = describe(wrong[order[place]])
  end
  return mistakes
end

---@class mf.WrongPair
---@field passage mf.Passage
---@field pair { head: integer, tail: integer }
---@field gold string[]
---@field answer string
---@field confidence number

---@param gold string[]
---@return string
function review.listed(gold)
  return gold[1] and table.concat(gold, ", ") or "no relation"
end

---@param wrong mf.WrongPair[]
---@return mf.Mistake[]
function review.worst_pairs(wrong)
  return review.worst(wrong, function(one)
    return {
      where = one.passage.where,
      pieces = review.of_pair(one.passage, one.pair),
      gold = review.listed(one.gold),
      answer = one.answer,
      confidence = one.confidence,
    }
  end)
end

---The rarest labels share a row and a column.
---@param decisions mf.Decision[]
---@return mf.Confusion?
function review.confusion(decisions)
  local names = {}
  for _, decision in ipairs(decisions) do
    names[#names + 1] = decision.answer and decision.gold
    names[#names + 1] = decision.gold and decision.answer
  end
  local commonest = vocabulary.count { names }
  local labels = table.move(commonest, 1, math.min(#commonest, MOST_LABELS), 1, {})
  table.sort(labels)
  labels[#labels + 1] = #commonest > MOST_LABELS and "(the others)" or nil
  local ids, counts = vocabulary.ids(labels), {}
  for row = 1, #labels do
    counts[row] = { ("\0"):rep(#labels):byte(1, -1) }
  end
  for _, decision in ipairs(decisions) do
    if decision.gold and decision.answer then
      local row, column = counts[(ids[decision.gold] or MOST_LABELS) + 1], (ids[decision.answer] or MOST_LABELS) + 1
      row[column] = row[column] + 1
    end
  end
  return labels[1] and { labels = labels, counts = counts }
end

return review
