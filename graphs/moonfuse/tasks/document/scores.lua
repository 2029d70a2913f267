-- DocRED's scores.

local judging = require "moonfuse.tasks.common.judging"
local ranking = require "moonfuse.tasks.ranking"
local scores = require "moonfuse.tasks.scores"
local vocabulary = require "moonfuse.tasks.vocabulary"

local document_scores = {}

---A fact, under every pair of names that its entities have.
---@param document mf.Passage
---@param fact mf.Fact
---@return string[]
function document_scores.spellings(document, fact)
  local head, tail, spellings = document.entities[fact.head], document.entities[fact.tail], {}
  for _, head_name in ipairs(head.names or { head.name }) do
    for _, tail_name in ipairs(tail.names or { tail.name }) do
      spellings[#spellings + 1] = head_name .. "\t" .. tail_name .. "\t" .. fact.relation
    end
  end
  return spellings
end

---@param document mf.Passage
---@param fact mf.Fact
---@param state mf.DocumentState
---@return boolean
local function was_in_training(document, fact, state)
  local known = vocabulary.ids(state.facts)
  for _, spelling in ipairs(document_scores.spellings(document, fact)) do
    if known[spelling] then
      return true
    end
  end
  return false
end

---@param all mf.Judged[]
---@param state mf.DocumentState
---@return { seen: integer, skipped: integer, unknown_labels: integer } counts of facts; `seen` are right, and old
local function count_facts(all, state)
  local counts = { seen = 0, skipped = 0, unknown_labels = judging.count_unknown(all, state) }
  judging.each_answer(state.facts and all or {}, state, function(answer, is_right, one)
    counts.seen = counts.seen + (is_right and was_in_training(one.record, answer, state) and 1 or 0)
  end)
  for _, one in ipairs(all) do
    for _, fact in ipairs(one.facts) do
      counts.skipped = counts.skipped + (judging.is_answerable(one.record, fact) and 0 or 1)
    end
  end
  return counts
end

---DocRED's Ign F1. Right answers that were facts in training are left out of precision, but not of recall.
---@param micro mf.Tally
---@param seen integer
---@return number
local function ign_f1(micro, seen)
  local precision = micro.predicted > seen and 100 * (micro.correct - seen) / (micro.predicted - seen) or 0
  return precision > 0 and 2 * precision * micro.recall / (precision + micro.recall) or 0.0
end

---@param documents mf.Judged[]
---@param state mf.DocumentState
---@return table json
---@return string report
function document_scores.score(documents, state)
  local all, counts = scores.compute(judging.by_fact(documents, state)), count_facts(documents, state)
  local micro, area = all.micro, ranking.measure(judging.ranked(documents, state)).area
  local ign = state.facts and ign_f1(micro, counts.seen)
  local shown_ign = ign and ("  Ign F1 %.2f"):format(ign) or ""
  local json = scores.tidy {
    { "score", micro.f1 },
    { "metric", "micro-F1" },
    { "micro_f1", micro.f1 },
    { "ign_f1", ign },
    { "auc", area },
    { "macro_f1", all.macro_f1 },
    { "precision", micro.precision },
    { "recall", micro.recall },
    { "threshold", 0 },
    { "examples", #documents },
    { "facts", micro.gold },
    { "skipped", counts.skipped },
    { "unknown_labels", counts.unknown_labels },
    { "relations", scores.list(all.relations) },
  }
  json.threshold = state.tuned.threshold -- not rounded, so that answers can be checked against it
  local report = {
    scores.tabulate(all.relations),
    "",
    ("%d documents; %d facts, "):format(#documents, micro.gold)
      .. ("%d skipped, %d with an unknown label"):format(counts.skipped, counts.unknown_labels),
    ("precision %.2f  recall %.2f  at the threshold %.4f"):format(micro.precision, micro.recall, json.threshold),
    ("micro-F1 %.2f%s  AUC %.2f  macro-F1 %.2f"):format(micro.f1, shown_ign, area, all.macro_f1),
    ("score %.2f (micro-F1)"):format(micro.f1),
  }
  return json, table.concat(report, "\n")
end

return document_scores
