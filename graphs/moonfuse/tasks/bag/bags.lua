-- Bags: the sentences of a file that mention one ordered pair of entities, and the graph's inputs for them.

local labels = require "moonfuse.tasks.labels"
local mentions = require "moonfuse.tasks.common.mentions"
local shallow_copy = require "moonfuse.tasks.common.shallow_copy"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local POSITIONS = 256 -- the rows of a table of distances, with the entity itself in the middle

local bags = { POSITIONS = POSITIONS }

---A sentence of a bag. A corpus has hundreds of thousands, so to save memory its words are kept as one string, and its
---facts as a list that other sentences share.
---@class mf.BagSentence
---@field where string
---@field id string|number
---@field text string
---@field joined string its words, with spaces between
---@field head_at integer
---@field tail_at integer
---@field facts { relation: string }[] empty if the plain form lists none for the pair
---@field marked? boolean

---A record of one pair. Its id, text and mentions are those of its first sentence.
---@class mf.Bag: mf.Passage
---@field sentences mf.BagSentence[]
---@field facts mf.Fact[] of all its sentences, without repeats

---@param sentence mf.BagSentence
---@return string[]
function bags.words(sentence)
  local words = {}
  for word in sentence.joined:gmatch "[^ ]+" do
    words[#words + 1] = word
  end
  return words
end

---@class mf.BagReader
---@field list mf.Bag[]
---@field by_key table<string, mf.Bag>
---@field fact_lists table<string, table> by their relations
---@field seen table<string, boolean> labelled sentences
local Reader = {}
Reader.__index = Reader

---@param entity mf.Entity
---@return string
local function key_of(entity)
  return entity.key or table.concat((text.tokenize(entity.spelling or entity.name)), " ")
end

---@param entity mf.Entity
---@param mention? mf.Mention
---@return mf.Entity
local function seen_at(entity, mention)
  return { name = entity.name, type = entity.type, mentions = { mention or entity.mentions[1] } }
end

---@param bag mf.Bag
---@param facts { relation: string }[]
local function add_facts(bag, facts)
  for _, fact in ipairs(facts) do
    local is_new = true
    for _, known in ipairs(bag.facts) do
      is_new = is_new and known.relation ~= fact.relation
    end
    bag.facts[#bag.facts + 1] = is_new and { head = 1, tail = 2, relation = fact.relation } or nil
  end
end

---@param passage mf.Passage
---@param head mf.Entity
---@param tail mf.Entity
---@return mf.Bag
function Reader:bag_of(passage, head, tail)
  local key = key_of(head) .. "\t" .. key_of(tail)
  if not self.by_key[key] then
    self.by_key[key] = { key = key, marked = true, sentences = {}, facts = {} } --[[@as any]]
    table.insert(self.list, self.by_key[key])
  end
  local bag, head_mention, tail_mention = self.by_key[key], mentions.closest(head, tail)
  if not bag.sentences[1] and (head_mention or not bag.entities) then
    bag.where, bag.id, bag.text = passage.where, passage.id, passage.quoted or passage.text
    bag.entities = { seen_at(head, head_mention), seen_at(tail, tail_mention) }
  end
  return bag
end

---@param relations string[]
function Reader:facts_of(relations)
  local key = table.concat(relations, "\n")
  if not self.fact_lists[key] then
    self.fact_lists[key] = {}
    for at, relation in ipairs(relations) do
      self.fact_lists[key][at] = { relation = relation }
    end
  end
  return self.fact_lists[key]
end

---@param passage mf.Passage
---@param joined string
---@param head mf.Entity
---@param tail mf.Entity
---@param relations string[]
function Reader:add_pair(passage, joined, head, tail, relations)
  local bag, facts = self:bag_of(passage, head, tail), self:facts_of(relations)
  add_facts(bag, facts)
  if relations[1] then
    local line = table.concat({ bag.key, relations[1], joined }, "\t")
    if self.seen[line] then
      text.note(passage.where, "a sentence repeats an earlier one of its bag, and counts again")
    end
    self.seen[line] = true
  end
  local head_mention, tail_mention = mentions.closest(head, tail)
  if head == tail then
    text.note(passage.where, "a relation joins an entity to itself, and counts as missed", strings.quote(head.name))
  elseif head_mention and tail_mention and not passage.too_large then
    table.insert(bag.sentences, {
      where = passage.where,
      id = passage.id,
      text = passage.quoted or passage.text,
      joined = joined,
      head_at = head_mention.last,
      tail_at = tail_mention.last,
      facts = facts,
      marked = passage.marked,
    })
  end
end

---@param passage mf.Passage
function Reader:add(passage)
  local joined, relations = table.concat(passage.words, " "), {}
  for _, fact in ipairs(passage.facts or {}) do
    local key = fact.head .. " " .. fact.tail
    relations[key] = relations[key] or {}
    table.insert(relations[key], fact.relation)
  end
  for a, head in ipairs(passage.entities) do
    for b, tail in ipairs(passage.entities) do
      local listed = relations[a .. " " .. b]
      if listed or passage.marked and a < b or not (passage.marked or passage.too_large) and a ~= b then
        self:add_pair(passage, joined, head, tail, listed or {})
      end
    end
  end
end

---A bag's sentences may lie anywhere in the file, so none is emitted before its end. A typed line stands alone.
---@param read fun(visit: fun(passage: mf.Passage))
---@param emit fun(bag: mf.Bag)
---@param source mf.Source
function bags.gather(read, emit, source)
  local reader = setmetatable({ list = {}, by_key = {}, fact_lists = {}, seen = {} }, Reader)
  local function flush()
    local list = reader.list
    reader.list, reader.by_key, reader.seen = {}, {}, {}
    for _, bag in ipairs(list) do
      emit(bag)
    end
  end
  read(function(passage)
    reader:add(passage)
    if source.typed then
      flush()
    end
  end)
  flush()
end

---A copy of a bag that has only some of its sentences, and their facts.
---@param bag mf.Bag
---@param sentences mf.BagSentence[]
---@return mf.Bag
function bags.with_sentences(bag, sentences)
  local copy = shallow_copy(bag)
  copy.sentences, copy.facts = sentences, {}
  for _, sentence in ipairs(sentences) do
    add_facts(copy, sentence.facts)
  end
  return copy
end

---A bag's relations in the model's spelling, without repeats.
---@param bag mf.Bag
---@param set mf.Labels
---@return string[]
function bags.relations(bag, set)
  local relations = {}
  for _, fact in ipairs(bag.facts) do
    local relation = labels.canonical(set, fact.relation)
    if not relations[relation] then
      relations[#relations + 1], relations[relation] = relation, true
    end
  end
  return relations
end

---The bags that training sees, one for each relation. As distant supervision has it, a sentence with no label of its
---own joins them all.
---@param bag mf.Bag
---@param set mf.Labels
---@return { relation: string, sentences: mf.BagSentence[] }[]
function bags.by_relation(bag, set)
  local relations, groups = bags.relations(bag, set), {}
  for _, relation in ipairs(relations[1] and relations or { set.negative }) do
    local sentences = {}
    for _, sentence in ipairs(bag.sentences) do
      local belongs = not sentence.facts[1]
      for _, fact in ipairs(sentence.facts) do
        belongs = belongs or labels.canonical(set, fact.relation) == relation
      end
      sentences[#sentences + 1] = belongs and sentence or nil
    end
    groups[#groups + 1] = sentences[1] and { relation = relation, sentences = sentences } or nil
  end
  return groups
end

---@param sentences mf.BagSentence[]
---@param relation? string
---@param state mf.RelationState
---@return mf.Example
function bags.encode(sentences, relation, state)
  local label, middle, last =
    vocabulary.ids(state.labels.names)[relation] or 0, math.floor(POSITIONS / 2), POSITIONS - 1
  local example = { label = label, bag = {}, words = {}, head_dist = {}, tail_dist = {}, piece = {} }
  for row, sentence in ipairs(sentences) do
    local words, head_at, tail_at =
      vocabulary.encode(state.words, bags.words(sentence)), sentence.head_at, sentence.tail_at
    local from_head, from_tail, piece = {}, {}, {}
    for at = 1, #words do
      local head, tail = at - head_at + middle, at - tail_at + middle
      from_head[at] = head < 0 and 0 or head > last and last or head
      from_tail[at] = tail < 0 and 0 or tail > last and last or tail
      piece[at] = (at > head_at and 1 or 0) + (at > tail_at and 1 or 0)
    end
    example.bag[row], example.words[row], example.piece[row] = 0, words, piece
    example.head_dist[row], example.tail_dist[row] = from_head, from_tail
  end
  return example
end

return bags
