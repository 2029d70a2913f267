-- Turns the outputs for a text's windows into its entities, and candidates for the relations between them.

local Candidates = require "moonfuse.tasks.common.candidates"
local examples = require "moonfuse.tasks.joint.examples"
local output_getter = require "moonfuse.tasks.common.output_getter"
local questions = require "moonfuse.tasks.common.questions"
local shallow_copy = require "moonfuse.tasks.common.shallow_copy"
local strings = require "moonfuse.tasks.common.strings"

local of_slots = output_getter("the joint task", "[batch, slots]")
local of_answers = output_getter("the joint task", "[batch, answers]")
local of_relations = output_getter("the joint task", "[batch, ranks, answers]")

local LEAST_ENTITY = 0.5 -- the confidence at which a span is likelier an entity than not
local LEAST_RELATION = 0.01 -- below it there is no candidate, so that a corpus's candidates fit in memory

---@class mf.Extraction
---@field passage mf.Passage the text, with the entities that were found or given
---@field candidates mf.Candidates

---@alias mf.Slots (mf.Entity|false)[] the entity in each slot of a window

---@param state mf.JointState
---@param number integer from 0
---@return string?
local function type_name(state, number)
  local name = state.types.names[number + 1]
  return name ~= "" and name or nil
end

---Overlapping windows may each find a span, and the most confident decides its type. A span at a window's cut edge may
---be part of a longer one, so it is left to the neighbour.
---@param window mf.JointWindow
---@param output mf.Example
---@param state mf.JointState
---@param by_span table<integer, mf.Entity> gets the entities
---@return mf.Slots
local function find_entities(window, output, state, by_span)
  local slots = {}
  for slot, confidence in ipairs(of_slots(output, "entity", { 1 })) do
    local first, last = of_slots(output, "first", { slot })[slot] + 1, of_slots(output, "last", { slot })[slot] + 1
    local is_at_cut = first == 1 and window.is_cut_before or last == #window.starts and window.is_cut_after
    slots[slot] = false
    if confidence >= LEAST_ENTITY and not is_at_cut then
      local start, stop = window.starts[first], window.stops[last]
      local key = questions.key { head = start, tail = stop }
      local mention = { start = start, stop = stop, first = start, last = stop - 1 }
      local entity = by_span[key] or { mentions = { mention }, confidence = 0 }
      if confidence > entity.confidence then
        entity.confidence, entity.type = confidence, type_name(state, of_slots(output, "type", { slot })[slot])
      end
      by_span[key], slots[slot] = entity, entity
    end
  end
  return slots
end

---Whether two spans that overlap cannot both be entities: they cross, or they nest and none did in training.
---@param a mf.Mention
---@param b mf.Mention
---@param nests boolean
---@return boolean
local function clash(a, b, nests)
  local is_nested = (a.start - b.start) * (a.stop - b.stop) <= 0
  return not (nests and is_nested)
end

---Adds a span to those that cover each character, unless it clashes with one.
---@param mention mf.Mention
---@param covering table<integer, mf.Mention[]>
---@param nests boolean
---@return boolean added
local function claim(mention, covering, nests)
  for at = mention.start, mention.stop - 1 do
    for _, other in ipairs(covering[at] or {}) do
      if clash(mention, other, nests) then
        return false
      end
    end
  end
  for at = mention.start, mention.stop - 1 do
    covering[at] = covering[at] or {}
    table.insert(covering[at], mention)
  end
  return true
end

---The most confident spans that do not clash, in the order of the text.
---@param by_span table<integer, mf.Entity>
---@param content string
---@param nests boolean
---@return mf.Entity[]
local function keep_likeliest(by_span, content, nests)
  local ranked, kept, covering, slice = {}, {}, {}, strings.slicer(content)
  for key in pairs(by_span) do
    ranked[#ranked + 1] = key
  end
  table.sort(ranked, function(a, b)
    return by_span[a].confidence > by_span[b].confidence or by_span[a].confidence == by_span[b].confidence and a < b
  end)
  for _, key in ipairs(ranked) do
    kept[#kept + 1] = claim(by_span[key].mentions[1], covering, nests) and key or nil
  end
  table.sort(kept)
  for at, key in ipairs(kept) do
    kept[at] = by_span[key]
    kept[at].name = slice(kept[at].mentions[1].start, kept[at].mentions[1].stop)
  end
  return kept
end

---A given entity is certain, and keeps its own type if it has one.
---@param window mf.JointWindow
---@param output mf.Example
---@param state mf.JointState
---@param entities mf.Entity[]
---@return mf.Slots
local function place_given(window, output, state, entities)
  local slots, types = {}, of_slots(output, "type", { #window.known })
  for slot, known in ipairs(window.known) do
    slots[slot] = entities[known.entity]
    slots[slot].type = slots[slot].type or type_name(state, types[slot])
  end
  return slots
end

---@param slots mf.Slots
---@param output mf.Example
---@param state mf.JointState
---@param visit fun(head: mf.Entity|false, tail: mf.Entity|false, relation: string, confidence: number)
local function each_relation(slots, output, state, visit)
  local pairs_of = of_answers(output, "pair", { 1 })
  local relations = of_relations(output, "relation", { 1, #pairs_of })
  for rank, confidences in ipairs(of_relations(output, "confidence", { #relations, #pairs_of })) do
    for answer, pair in ipairs(pairs_of) do
      local name = confidences[answer] >= LEAST_RELATION and state.labels.names[relations[rank][answer] + 1]
      local head, tail = math.floor(pair / #slots) + 1, pair % #slots + 1
      if name and name ~= state.labels.negative and (head == tail or slots[head] ~= slots[tail]) then
        visit(slots[head], slots[tail], name, confidences[answer])
      end
    end
  end
end

---Each relation of a pair has the highest confidence that any window gave it.
---@param entities mf.Entity[]
---@param all_slots mf.Slots[]
---@param outputs mf.Example[]
---@param state mf.JointState
---@return mf.Candidates
local function relate(entities, all_slots, outputs, state)
  local places, by_pair, keys, candidates = {}, {}, {}, Candidates.new()
  for place, entity in ipairs(entities) do
    places[entity] = place
  end
  for at, slots in ipairs(all_slots) do
    each_relation(slots, outputs[at], state, function(head, tail, relation, confidence)
      if places[head] and places[tail] then
        local pair = { head = places[head], tail = places[tail], confidences = {} }
        local key = questions.key(pair)
        if not by_pair[key] then
          keys[#keys + 1], by_pair[key] = key, pair
        end
        by_pair[key].confidences[relation] = math.max(by_pair[key].confidences[relation] or 0, confidence)
      end
    end)
  end
  table.sort(keys)
  for _, key in ipairs(keys) do
    candidates:add_all(by_pair[key], by_pair[key].confidences)
  end
  return candidates
end

---@param record mf.JointPassage
---@param outputs mf.Example[]
---@param state mf.JointState
---@return mf.Extraction
return function(record, outputs, state)
  local given, by_span, all_slots = {}, {}, {}
  for place, entity in ipairs(examples.given_entities(record)) do
    given[place] = shallow_copy(entity)
    given[place].confidence = 1.0
  end
  for at, window in ipairs(record.windows) do
    all_slots[at] = window.known and place_given(window, outputs[at], state, given)
      or find_entities(window, outputs[at], state, by_span)
  end
  local entities = given[1] and given or keep_likeliest(by_span, record.text, state.nests)
  return {
    passage = { where = record.where, id = record.id, text = record.text, entities = entities },
    candidates = relate(entities, all_slots, outputs, state),
  }
end
