-- Scores what was found in raw text against its annotations. docs/joint.md defines the figures.

local Candidates = require "moonfuse.tasks.common.candidates"
local judging = require "moonfuse.tasks.common.judging"
local labels = require "moonfuse.tasks.labels"
local questions = require "moonfuse.tasks.common.questions"
local scores = require "moonfuse.tasks.scores"
local shallow_copy = require "moonfuse.tasks.common.shallow_copy"
local survey = require "moonfuse.tasks.joint.survey"

local joint_scores = {}

local UNTYPED = "(no type)"

---A span or a name that is annotated: the first entity that has it, and the types that any gives it.
---@alias mf.GoldMention { place: integer, types: table<string, true> }

---@param record mf.Passage
---@param entity mf.Entity
---@param mention? mf.Mention
---@return string
local function identity(record, entity, mention)
  return mention and not record.is_by_name and mention.start .. "-" .. mention.stop or "name " .. entity.name
end

---@param record mf.Passage
---@param state mf.JointState
---@return table<string, mf.GoldMention>
---@return integer[] places of the entities, of which those that start with the same mention count as one
local function gold_mentions(record, state)
  local gold, places = {}, {}
  for place, entity in ipairs(record.entities) do
    local first = gold[identity(record, entity, entity.mentions[1])]
    places[place] = first and first.place or place
    for at = 1, math.max(#entity.mentions, 1) do
      local mention = entity.mentions[at]
      local key, kind = identity(record, entity, mention), mention and mention.type or entity.type
      gold[key] = gold[key] or { place = places[place], types = {} }
      gold[key].types[kind and labels.canonical(state.types, kind) or UNTYPED] = true
    end
  end
  return gold, places
end

---An annotation with no type takes any.
---@param gold? mf.GoldMention
---@param entity mf.Entity
---@return string? type that the entity meets
local function type_met(gold, entity)
  return gold and (gold.types[entity.type] and entity.type or gold.types[UNTYPED] and UNTYPED) or nil
end

---@param record mf.Passage
---@param places integer[]
---@return mf.Passage copy to which entities can be added
local function renumbered(record, places)
  local copy = shallow_copy(record)
  copy.entities, copy.facts = shallow_copy(record.entities), {}
  for at, fact in ipairs(record.facts) do
    copy.facts[at] = { head = places[fact.head], tail = places[fact.tail], relation = fact.relation }
  end
  return copy
end

---Numbers what was found as the annotations number their entities, so that it is judged as any task's answers are.
---A fact that is found at several mentions counts once, with its highest confidence.
---@param record mf.Passage
---@param found mf.Extraction
---@param state mf.JointState
---@param is_strict? boolean whether an entity of the wrong type is another entity
---@return mf.Passage record with the wrong entities added
---@return mf.Candidates
local function align(record, found, state, is_strict)
  local gold, gold_places = gold_mentions(record, state)
  local aligned, places, wrong = renumbered(record, gold_places), {}, {}
  for at, entity in ipairs(found.passage.entities) do
    local key = identity(record, entity, entity.mentions[1])
    local match = gold[key] and (not is_strict or type_met(gold[key], entity)) and gold[key].place
    if not (match or wrong[key]) then
      table.insert(aligned.entities, entity)
      wrong[key] = #aligned.entities
    end
    places[at] = match or wrong[key]
  end
  local candidates, seen = Candidates.new(), {}
  for candidate in found.candidates:reaching(0) do
    local pair = { head = places[candidate.head], tail = places[candidate.tail] }
    local key = questions.key(pair) .. " " .. candidate.relation
    if not seen[key] then
      candidates:add(pair, candidate.relation, 0)
      seen[key] = #candidates.heads
    end
    candidates.confidences[seen[key]] = math.max(candidates.confidences[seen[key]], candidate.confidence)
  end
  return aligned, candidates
end

---@param records mf.Passage[]
---@param all_found mf.Extraction[]
---@param state mf.JointState
---@param is_strict? boolean
---@return mf.Judged[]
function joint_scores.judge(records, all_found, state, is_strict)
  local aligned, candidates = {}, {}
  for at, record in ipairs(records) do
    aligned[at], candidates[at] = align(record, all_found[at], state, is_strict)
  end
  return judging.judge(aligned, candidates, state, true)
end

---@param records mf.Passage[]
---@param all_found mf.Extraction[]
---@param state mf.JointState
---@return mf.Scores by type
local function score_entities(records, all_found, state)
  local decisions = {}
  for at, record in ipairs(records) do
    local gold, is_seen, met = gold_mentions(record, state), {}, {}
    for _, entity in ipairs(all_found[at].passage.entities) do
      local key = identity(record, entity, entity.mentions[1])
      met[key] = met[key] or type_met(gold[key], entity)
      decisions[#decisions + 1] = not (is_seen[key] or met[key]) and { answer = entity.type or UNTYPED } or nil
      is_seen[key] = true
    end
    for key, mention in pairs(gold) do
      for kind in pairs(mention.types) do
        decisions[#decisions + 1] = { gold = kind, answer = met[key] == kind and kind or nil }
      end
    end
  end
  return scores.compute(decisions)
end

---@param name string
---@param tally mf.Tally
---@return string
local function summarise(name, tally)
  return ("%-22s precision %6.2f  recall %6.2f  F1 %6.2f"):format(name, tally.precision, tally.recall, tally.f1)
end

---@param records mf.Passage[]
---@param all_found mf.Extraction[]
---@param state mf.JointState
---@return table, string
function joint_scores.score(records, all_found, state)
  local judged = joint_scores.judge(records, all_found, state)
  local relations, entities = scores.compute(judging.by_fact(judged, state)), score_entities(records, all_found, state)
  local strict = scores.compute(judging.by_fact(joint_scores.judge(records, all_found, state, true), state))
  scores.note_if_factless(records[1].where, relations.micro.gold)
  local json = scores.tidy {
    { "score", relations.micro.f1 },
    { "metric", "relation micro-F1" },
    { "precision", relations.micro.precision },
    { "recall", relations.micro.recall },
    { "strict_f1", strict.micro.f1 },
    { "entity_f1", entities.micro.f1 },
    { "entity_precision", entities.micro.precision },
    { "entity_recall", entities.micro.recall },
    { "texts", #records },
    { "unknown_labels", judging.count_unknown(judged, state) },
    { "threshold", 0 },
    { "only_related_entities", survey.lists_only_related(records) },
    { "relations", scores.list(relations.relations) },
    { "types", scores.list(entities.relations, "type") },
  }
  json.threshold = scores.round(state.tuned.threshold, 4)
  local report = {
    scores.tabulate(entities.relations, "type"),
    "",
    scores.tabulate(relations.relations),
    "",
    ("%d texts; %d facts have a label that the model does not know"):format(#records, json.unknown_labels),
    summarise("entities", entities.micro),
    summarise("relations", relations.micro),
    summarise("relations, with types", strict.micro),
    ("score %.2f (relation micro-F1 at the threshold %.4f)"):format(relations.micro.f1, json.threshold),
  }
  return json, table.concat(report, "\n")
end

return joint_scores
