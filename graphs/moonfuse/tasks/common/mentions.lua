-- Finds the words of a text, and those that each entity stands for.

local countings = require "moonfuse.tasks.common.countings"
local offsets = require "moonfuse.tasks.common.offsets"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local mentions = {}

---@class mf.Mention
---@field first integer a place in `words`, from 1
---@field last integer
---@field start integer in characters, from 0
---@field stop integer excluded
---@field type? string

---A text while its mentions are sought.
---@class mf.Words
---@field words string[]
---@field starts integer[]
---@field stops integer[]
---@field before table<integer, integer> how many words precede each start and end of a span
---@field slice fun(start: integer, stop: integer): string
---@field length integer
---@field places? table<string, integer[]> of each word, once a name has been sought

---Tokenizes a text, cutting words wherever a span starts or ends.
---@param passage mf.Passage
---@param slice fun(start: integer, stop: integer): string
---@param length integer
---@return mf.Words
local function split_words(passage, slice, length)
  local cuts = { length }
  for _, entity in ipairs(passage.entities) do
    for _, span in ipairs(entity.spans or {}) do
      cuts[#cuts + 1], cuts[#cuts + 2] = span[1], span[2]
    end
  end
  table.sort(cuts)
  local words, starts, stops, before, done = {}, {}, {}, {}, 0
  for _, cut in ipairs(cuts) do
    if cut > done then
      local count, piece, piece_starts, piece_stops = #words, text.tokenize(slice(done, cut))
      for at, word in ipairs(piece) do
        words[count + at], starts[count + at], stops[count + at] = word, done + piece_starts[at], done + piece_stops[at]
      end
    end
    before[cut], done = #words, cut
  end
  return { words = words, starts = starts, stops = stops, before = before, slice = slice, length = length }
end

---@param split mf.Words
---@param first integer
---@param last integer
---@return mf.Mention
local function mention_at(split, first, last)
  return { first = first, last = last, start = split.starts[first], stop = split.stops[last] }
end

---@param split mf.Words
---@param word string
---@return integer[]
local function places_of(split, word)
  if not split.places then
    split.places = {}
    for at, each in ipairs(split.words) do
      split.places[each] = split.places[each] or {}
      table.insert(split.places[each], at)
    end
  end
  return split.places[word] or {}
end

---The occurrences of an entity's name, as whole words and in any letter case.
---@param split mf.Words
---@param entity mf.Entity
---@return mf.Mention[]
local function occurrences(split, entity)
  local found, words, name = {}, split.words, text.tokenize(entity.spelling or entity.name)
  local rarest = 1
  for at = 2, #name do
    rarest = #places_of(split, name[at]) < #places_of(split, name[rarest]) and at or rarest
  end
  for _, place in ipairs(places_of(split, name[rarest])) do
    local first, matched = place - rarest + 1, 0
    while matched < #name and words[first + matched] == name[matched + 1] do
      matched = matched + 1
    end
    found[#found + 1] = matched == #name and mention_at(split, first, first + matched - 1) or nil
  end
  return found
end

---@param found mf.Mention[]
---@param is_better fun(mention: mf.Mention): boolean
---@return mf.Mention[] those that are better, or all if none is
local function prefer(found, is_better)
  local better = {}
  for _, mention in ipairs(found) do
    better[#better + 1] = is_better(mention) and mention or nil
  end
  return better[1] and better or found
end

---"US" is not "us", unless the text has only that.
---@param split mf.Words
---@param entity mf.Entity
---@return mf.Mention[]
local function by_name(split, entity)
  local written = (entity.spelling or entity.name):gsub("%s", "")
  return prefer(occurrences(split, entity), function(mention)
    return split.slice(mention.start, mention.stop):gsub("%s", "") == written
  end)
end

---Whether some span holds an occurrence of the name or lies in one, as "Ada King" and "Ada" do; or else there is no
---occurrence, and the name is a catalogue's.
---@param where string
---@param split mf.Words
---@param entity mf.Entity
---@return boolean
local function meets_name(where, split, entity)
  local found, covered, within = occurrences(split, entity), {}, {}
  for _, mention in ipairs(found) do
    covered[mention.start] = mention.stop
    for at = mention.start, mention.stop - 1 do
      within[at] = mention.stop
    end
  end
  for _, span in ipairs(entity.spans) do
    for at = span[1], span[2] - 1 do
      if (covered[at] or math.huge) <= span[2] or (within[span[1]] or 0) >= span[2] then
        return true
      end
    end
  end
  if not found[1] then
    local detail = strings.quote(split.slice(entity.spans[1][1], entity.spans[1][2]))
      .. " for "
      .. strings.quote(entity.name)
    text.note(where, "an entity's name is not in its text, and its span is used", detail)
  end
  return not found[1]
end

---Not every span need be its entity's name: one beside the name may be a pronoun.
---@param where string
---@param split mf.Words
---@param entity mf.Entity
local function check_spans(where, split, entity)
  local stray, has_name = nil, false
  for _, span in ipairs(entity.spans) do
    local is_name = offsets.is_name(entity, split.slice(span[1], span[2]))
    stray, has_name =
      stray or not is_name and countings.cuts_a_word(span, split.slice, split.length) and span, has_name or is_name
  end
  stray = stray or not (has_name or meets_name(where, split, entity)) and entity.spans[1]
  if stray then
    local cause =
      "the span [%d, %d] is %s, and misses its name %s; spans count characters from 0, with the end excluded"
    local found = strings.quote(split.slice(stray[1], stray[2]))
    text.fail(where, cause:format(stray[1], stray[2], found, strings.quote(entity.name)))
  end
end

---@param where string
---@param split mf.Words
---@param entity mf.Entity
---@return mf.Mention[] each once
local function by_spans(where, split, entity)
  local found, seen = {}, {}
  for _, span in ipairs(entity.spans) do
    local first, last = split.before[span[1]] + 1, split.before[span[2]]
    local key = first * (split.length + 1) + last
    if seen[key] then
      text.note(where, "an entity lists a span more than once, and it counts once", strings.quote(entity.name))
    elseif first <= last then
      found[#found + 1], seen[key] = mention_at(split, first, last), true
      found[#found].type = span["type"]
    end
  end
  table.sort(found, function(a, b)
    return a.first < b.first or a.first == b.first and a.last < b.last
  end)
  return found
end

---"York" is not the one in "New York", if that is an entity too and the text has another.
---@param passage mf.Passage
local function leave_longer_names(passage)
  local longest = {} -- of the mentions that cover each word
  for _, entity in ipairs(passage.entities) do
    for _, mention in ipairs(entity.mentions) do
      for at = mention.first, mention.last > mention.first and mention.last or 0 do
        local other = longest[at]
        longest[at] = other and other.last - other.first >= mention.last - mention.first and other or mention
      end
    end
  end
  local function stands_alone(mention)
    local other = longest[mention.first]
    return not (other and other.last >= mention.last and other.last - other.first > mention.last - mention.first)
  end
  for _, entity in ipairs(next(longest) and passage.entities or {}) do
    if not entity.spans and entity.mentions[1] then
      entity.mentions = prefer(entity.mentions, stands_alone)
      if not stands_alone(entity.mentions[1]) then
        text.note(passage.where, "a name occurs only inside another entity's", strings.quote(entity.name))
      end
    end
  end
end

---Fills in `words`, and each entity's `mentions`: its spans, or else the occurrences of its name.
---@param passage mf.Passage
function mentions.locate(passage)
  local slice, length = strings.slicer(passage.text)
  offsets.repair(passage, slice, length)
  local split = split_words(passage, slice, length)
  passage.words = split.words
  for _, entity in ipairs(passage.entities) do
    if entity.spans and not entity.is_placed then
      check_spans(passage.where, split, entity)
    end
    entity.mentions = entity.spans and by_spans(passage.where, split, entity) or by_name(split, entity)
    if not entity.mentions[1] then
      text.note(passage.where, "an entity is not in its text, so its pairs are skipped", strings.quote(entity.name))
    end
  end
  leave_longer_names(passage)
end

---The place of the first mention that starts after a word, or one past the last.
---@param list mf.Mention[]
---@param word integer
---@return integer
local function first_after(list, word)
  local low, high = 1, #list + 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if list[middle].first > word then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

---The two mentions that lie closest without overlapping, or else the first two. Nil if either has none.
---@param head mf.Entity
---@param tail mf.Entity
---@return mf.Mention?
---@return mf.Mention?
function mentions.closest(head, tail)
  local others = tail.mentions or {}
  local least, best_head, best_tail = math.huge, others[1] and head.mentions[1], head.mentions[1] and others[1]
  for _, own in ipairs(head.mentions) do
    local after = first_after(others, own.last)
    local before = after - 1
    while before > 0 and others[before].last >= own.first do
      before = before - 1
    end
    if before > 0 and own.first - others[before].last < least then
      least, best_head, best_tail = own.first - others[before].last, own, others[before]
    end
    if others[after] and others[after].first - own.last < least then
      least, best_head, best_tail = others[after].first - own.last, own, others[after]
    end
  end
  return best_head, best_tail
end

return mentions
