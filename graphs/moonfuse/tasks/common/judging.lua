-- Compares candidates with their records' facts. Every score of a relation task is made from what this gives, and
-- the candidates are those that `predict` prints from, so that the two cannot disagree.

local joining = require "moonfuse.tasks.common.joining"
local labels = require "moonfuse.tasks.labels"
local questions = require "moonfuse.tasks.common.questions"
local ranking = require "moonfuse.tasks.ranking"
local review = require "moonfuse.tasks.review"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local judging = {}

local NONE = {}

---@class mf.Judged
---@field record mf.Passage
---@field candidates mf.Candidates
---@field facts mf.Fact[]
---@field gold table<integer, string[]> their relations by pair, as lists and sets

---@param row mf.Passage
---@return string
local function pair_in_text(row)
  local key = { row.key or row.text }
  for at, entity in ipairs(row.entities) do
    key[at + 1] = joining.identity(entity)
  end
  return text.to_json(key)
end

---Gives the first of some rows of one pair the facts of them all.
---@param rows mf.Judged[]
local function gather_facts(rows)
  local facts, relations = {}, {}
  for _, row in ipairs(rows) do
    local fact = row.facts[1]
    if fact and not relations[fact.relation] then
      facts[#facts + 1], relations[#relations + 1], relations[fact.relation] = fact, fact.relation, true
    end
  end
  rows[1].facts, rows[1].gold = facts, { [questions.key(facts[1])] = relations }
end

---@param row mf.Judged
---@return string? nil for the negative label
local function label_of(row)
  return row.facts[1] and row.facts[1].relation
end

---A pair with several relations has a row for each. Those rows ask the model one question and get one answer, so they
---are judged as one pair with all their facts, just as in the plain form.
---@param all mf.Judged[]
---@return mf.Judged[]
local function merge_rows_of_one_pair(all)
  local by_pair, rows_of, merged = {}, {}, {}
  for _, one in ipairs(all) do
    if one.record.marked then
      local pair = pair_in_text(one.record) .. (one.candidates.relations[1] or "") -- unlike answers are never merged
      local rows = by_pair[pair] or {}
      rows[#rows + 1], by_pair[pair], rows_of[one] = one, rows, rows
      rows.differ = rows.differ or label_of(one) ~= label_of(rows[1])
    end
  end
  for _, one in ipairs(all) do
    local rows = rows_of[one]
    if not (rows and rows.differ) then
      merged[#merged + 1] = one
    elseif one == rows[1] then
      gather_facts(rows)
      merged[#merged + 1] = one
    end
  end
  return merged
end

---@param records mf.Passage[]
---@param predictions mf.Candidates[]
---@param state mf.RelationState
---@param gives_several? boolean whether the model can give one pair several relations
---@return mf.Judged[]
function judging.judge(records, predictions, state, gives_several)
  local all = {}
  for at, record in ipairs(records) do
    local facts, gold = questions.facts(record, state)
    all[at] = { record = record, candidates = predictions[at], facts = facts, gold = gold }
  end
  local is_semeval = state.directed and not gives_several -- whose official scorer goes row by row
  return is_semeval and all or merge_rows_of_one_pair(all)
end

---@param one mf.Judged
---@param pair mf.Pair
---@return string[] a list and a set
function judging.gold_of(one, pair)
  return one.gold[questions.key(pair)] or NONE
end

---The confidences of all candidates but the negative ones, whatever the threshold, as `ranking` takes them.
---@param all mf.Judged[]
---@param state mf.RelationState
---@return number[] right
---@return number[] wrong
---@return integer facts
function judging.ranked(all, state)
  local right, wrong, facts = {}, {}, 0
  for _, one in ipairs(all) do
    facts = facts + #one.facts
    for candidate in one.candidates:reaching(0) do
      if candidate.relation ~= state.labels.negative then
        table.insert(judging.gold_of(one, candidate)[candidate.relation] and right or wrong, candidate.confidence)
      end
    end
  end
  return right, wrong, facts
end

---The threshold that gives the best micro-F1.
---@param all mf.Judged[]
---@param state mf.RelationState
---@return { threshold: number }
function judging.tune(all, state)
  return { threshold = ranking.measure(judging.ranked(all, state)).threshold }
end

---Visits each answer but the negative ones.
---@param all mf.Judged[]
---@param state mf.RelationState
---@param visit fun(answer: mf.Candidate, is_right: boolean, one: mf.Judged)
function judging.each_answer(all, state, visit)
  for _, one in ipairs(all) do
    for answer in one.candidates:accepted(state) do
      if answer.relation ~= state.labels.negative then
        visit(answer, judging.gold_of(one, answer)[answer.relation] == true, one)
      end
    end
  end
end

---A decision for each fact and each wrong answer.
---@param all mf.Judged[]
---@param state mf.RelationState
---@return mf.Decision[]
function judging.by_fact(all, state)
  local decisions = {}
  for _, one in ipairs(all) do
    local found = {}
    judging.each_answer({ one }, state, function(answer, is_right)
      found[questions.key(answer) .. answer.relation] = true
      decisions[#decisions + 1] = not is_right and { answer = labels.shown(state, answer.relation) } or nil
    end)
    for _, fact in ipairs(one.facts) do
      local name = labels.shown(state, fact.relation)
      decisions[#decisions + 1] = { gold = name, answer = found[questions.key(fact) .. fact.relation] and name or nil }
    end
  end
  return decisions
end

---@param record mf.Passage
---@param pair mf.Pair
---@return boolean
function judging.is_answerable(record, pair)
  local head, tail = record.entities[pair.head], record.entities[pair.tail]
  return head ~= tail and not record.too_large and head.mentions[1] ~= nil and tail.mentions[1] ~= nil
end

---Visits each pair that was asked or has a fact, with its likeliest answer. One that was skipped has none.
---@param one mf.Judged
---@param state mf.RelationState
---@param visit fun(gold: string[], answer: string?, is_skipped: boolean)
local function each_pair(one, state, visit)
  local best, seen = {}, {}
  for answer in one.candidates:accepted(state) do
    best[questions.key(answer)] = best[questions.key(answer)] or answer.relation
  end
  for _, list in ipairs { one.candidates.asked, one.facts } do
    for _, pair in ipairs(list) do
      local key = questions.key(pair)
      if not seen[key] then
        local is_skipped = list == one.facts or not judging.is_answerable(one.record, pair)
        visit(judging.gold_of(one, pair), best[key] or not is_skipped and state.labels.negative or nil, is_skipped)
      end
      seen[key] = true
    end
  end
end

---A decision for each pair: its likeliest answer is right if it is any of its relations.
---@param all mf.Judged[]
---@param state mf.RelationState
---@param counts_others? boolean whether a pair's other relations each count as missed
---@return mf.Decision[]
---@return mf.Counts
function judging.by_pair(all, state, counts_others)
  local decisions, counts = {}, { examples = 0, skipped = 0, unknown_labels = judging.count_unknown(all, state) }
  for _, one in ipairs(all) do
    each_pair(one, state, function(gold, answer, is_skipped)
      local met = gold[answer] and answer or gold[1] or state.labels.negative
      decisions[#decisions + 1] = { gold = labels.shown(state, met), answer = labels.shown(state, answer) }
      for _, other in ipairs(counts_others and gold or NONE) do
        decisions[#decisions + 1] = other ~= met and { gold = labels.shown(state, other) } or nil
      end
      counts.examples, counts.skipped = counts.examples + 1, counts.skipped + (is_skipped and 1 or 0)
    end)
  end
  return decisions, counts
end

---@param all mf.Judged[]
---@param state mf.RelationState
---@return integer facts whose label training never saw
function judging.count_unknown(all, state)
  local known, count = vocabulary.ids(state.labels.names), 0
  for _, one in ipairs(all) do
    for _, fact in ipairs(one.facts) do
      count = count + (known[fact.relation] and 0 or 1)
    end
  end
  return count
end

---The most confident wrong answers, for the report. A negative answer is wrong where its pair has a fact.
---@param all mf.Judged[]
---@param state mf.RelationState
---@return mf.Mistake[]
function judging.mistakes(all, state)
  local wrong = {}
  for _, one in ipairs(all) do
    for answer in one.candidates:accepted(state) do
      local gold, shown = judging.gold_of(one, answer), {}
      if not gold[answer.relation] and (gold[1] or answer.relation ~= state.labels.negative) then
        for at, relation in ipairs(gold) do
          shown[at] = labels.shown(state, relation)
        end
        local name = labels.shown(state, answer.relation)
        wrong[#wrong + 1] =
          { passage = one.record, pair = answer, gold = shown, answer = name, confidence = answer.confidence }
      end
    end
  end
  return review.worst_pairs(wrong)
end

---What the report shows of a model that ranks its candidates.
---@param all mf.Judged[]
---@param state mf.RelationState
---@return mf.Review
function judging.review(all, state)
  return { curve = ranking.curve(judging.ranked(all, state)), mistakes = judging.mistakes(all, state) }
end

return judging
