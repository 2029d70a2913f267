-- What the training texts show of their entities, which decides how any text is read and what may be found in it.

local labels = require "moonfuse.tasks.labels"
local mentions = require "moonfuse.tasks.common.mentions"
local sentences = require "moonfuse.tasks.joint.sentences"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local survey = {}

-- Round figures.
local MOST_CROSSING = 0.03 -- the share of facts that may be lost to reading sentence by sentence
local USUAL_SHARE = 0.998 -- of the mentions, so that one stray annotation does not widen every span
local LEAST_WIDEST, LEAST_WINDOW = 6, 64 -- in words, since a small corpus understates both

---@param records mf.Passage[]
---@param visit fun(mention: mf.Mention, entity: mf.Entity)
local function each_mention(records, visit)
  for _, record in ipairs(records) do
    for _, entity in ipairs(record.entities) do
      for _, mention in ipairs(entity.mentions) do
        visit(mention, entity)
      end
    end
  end
end

---@param records mf.Passage[]
---@param fixed string[] those that keep their places
---@return mf.Labels of which "" stands for no type
function survey.types(records, fixed)
  local names = {}
  each_mention(records, function(mention, entity)
    names[#names + 1] = mention.type or entity.type or ""
  end)
  local types, is_known = { names = {} }, {}
  for _, list in ipairs { fixed, (vocabulary.count { names }) } do
    for _, name in ipairs(list) do
      if not is_known[labels.key(name)] then
        is_known[labels.key(name)] = true
        table.insert(types.names, name)
      end
    end
  end
  types.names[1] = types.names[1] or ""
  return types
end

---@param records mf.Passage[]
---@return integer words of the widest span to try
function survey.widest(records)
  local widths = {}
  each_mention(records, function(mention)
    widths[#widths + 1] = mention.last - mention.first + 1
  end)
  table.sort(widths)
  return math.max(widths[math.ceil(USUAL_SHARE * #widths)] or 0, LEAST_WIDEST)
end

---@param record mf.Passage
---@return boolean
local function has_nested(record)
  local all = {}
  each_mention({ record }, function(mention)
    all[#all + 1] = mention
  end)
  table.sort(all, function(a, b)
    return a.first < b.first or a.first == b.first and a.last > b.last
  end)
  for at = 2, #all do
    local outer, inner = all[at - 1], all[at]
    if inner.last <= outer.last and inner.last - inner.first < outer.last - outer.first then
      return true
    end
  end
  return false
end

---Whether some mention lies inside a longer one.
---@param records mf.Passage[]
---@return boolean
function survey.nests(records)
  for _, record in ipairs(records) do
    if has_nested(record) then
      return true
    end
  end
  return false
end

---@param head mf.Mention
---@param tail mf.Mention
---@param starts_one table<integer, true> the characters that start sentences
---@return boolean
local function is_across(head, tail, starts_one)
  for at = math.min(head.start, tail.start) + 1, math.max(head.stop, tail.stop) - 1 do
    if starts_one[at] then
      return true
    end
  end
  return false
end

---@param record mf.Passage
---@return integer facts whose closest mentions are in different sentences
---@return integer words of its longest sentence
local function measure_sentences(record)
  local starts_one, longest, crossing = {}, 0, 0
  for _, sentence in ipairs(sentences.split(record.text)) do
    starts_one[sentence.start], longest = true, math.max(longest, #text.tokenize(sentence.text))
  end
  for _, fact in ipairs(record.facts) do
    local head, tail = mentions.closest(record.entities[fact.head], record.entities[fact.tail])
    crossing = crossing + (head and tail and is_across(head, tail, starts_one) and 1 or 0)
  end
  return crossing, longest
end

---A model must not be asked about more text at once than it was trained on.
---@param records mf.Passage[]
---@return boolean by_sentences whether facts stay within sentences
---@return integer most_words of a window
function survey.reach(records)
  local facts, crossing, longest_sentence, longest_text = 0, 0, 0, 0
  for _, record in ipairs(records) do
    local own, longest = measure_sentences(record)
    facts, crossing = facts + #record.facts, crossing + own
    longest_sentence, longest_text = math.max(longest_sentence, longest), math.max(longest_text, #record.words)
  end
  local by_sentences = crossing <= MOST_CROSSING * facts
  return by_sentences, math.max(by_sentences and longest_sentence or longest_text, LEAST_WINDOW)
end

---Such a corpus leaves out true entities, which then count as mistakes.
---@param records mf.Passage[]
---@return boolean
function survey.lists_only_related(records)
  for _, record in ipairs(records) do
    local is_related = {}
    for _, fact in ipairs(record.facts) do
      is_related[fact.head], is_related[fact.tail] = true, true
    end
    for place in ipairs(record.entities) do
      if not is_related[place] then
        return false
      end
    end
  end
  return true
end

return survey
