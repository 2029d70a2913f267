-- Precision, recall and F1 of labels, as percentages.

local text = require "moonfuse.text"

local scores = {}

---One decision. `gold` is nil for an answer that nobody asked for, and `answer` is nil for a skipped example.
---@alias mf.Decision { gold: string?, answer: string? }

---@alias mf.Counts { examples: integer, skipped: integer, unknown_labels: integer }

---@class mf.Tally
---@field relation? string
---@field correct integer
---@field predicted integer
---@field gold integer
---@field precision? number
---@field recall? number
---@field f1? number

---@class mf.Scores
---@field micro mf.Tally over all relations but the negative one
---@field macro_f1 number the mean over the relations that occur in the gold labels, likewise
---@field accuracy number
---@field relations mf.Tally[] sorted by name

local function percent(part, whole)
  return whole > 0 and 100 * part / whole or 0.0
end

---@param tally mf.Tally
---@return mf.Tally
function scores.with_rates(tally)
  tally.precision = percent(tally.correct, tally.predicted)
  tally.recall = percent(tally.correct, tally.gold)
  tally.f1 = percent(2 * tally.correct, tally.predicted + tally.gold)
  return tally
end

---@param tallies table<string, mf.Tally>
---@return mf.Tally[] by name, with their rates
function scores.sorted(tallies)
  local relations = {}
  for _, tally in pairs(tallies) do
    relations[#relations + 1] = scores.with_rates(tally)
  end
  table.sort(relations, function(a, b)
    return a.relation < b.relation
  end)
  return relations
end

---@param decisions mf.Decision[]
---@param relation_of fun(label: string): string
---@return table<string, mf.Tally>
local function count(decisions, relation_of)
  local tallies = {}
  local function add(label, field)
    if label then
      local relation = relation_of(label)
      tallies[relation] = tallies[relation] or { relation = relation, correct = 0, predicted = 0, gold = 0 }
      tallies[relation][field] = tallies[relation][field] + 1
    end
  end
  for _, decision in ipairs(decisions) do
    add(decision.gold, "gold")
    add(decision.answer, "predicted")
    add(decision.gold == decision.answer and decision.gold, "correct")
  end
  return tallies
end

---Under `merge_directions`, as in SemEval-2010 Task 8, Name(e1,e2) and Name(e2,e1) count toward one relation,
---and the wrong direction is an error.
---@param decisions mf.Decision[]
---@param negative? string
---@param merge_directions? boolean
---@return mf.Scores
function scores.compute(decisions, negative, merge_directions)
  local tallies = count(decisions, function(label)
    return merge_directions and label:match "^(.*)%(e%d,e%d%)$" or label
  end)
  local relations = scores.sorted(tallies)

  local micro, f1_sum, gold_relations, correct = { correct = 0, predicted = 0, gold = 0 }, 0, 0, 0
  for _, tally in ipairs(relations) do
    correct = correct + tally.correct
    if tally.relation ~= negative then
      for field, sum in pairs(micro) do
        micro[field] = sum + tally[field]
      end
      f1_sum, gold_relations = f1_sum + tally.f1, gold_relations + math.min(tally.gold, 1)
    end
  end
  return {
    micro = scores.with_rates(micro),
    macro_f1 = f1_sum / math.max(gold_relations, 1),
    accuracy = percent(correct, #decisions),
    relations = relations,
  }
end

---Warns that a score over no facts means nothing.
---@param where string
---@param facts integer
function scores.note_if_factless(where, facts)
  if facts == 0 then
    text.note(where, "every scored example is negative, so the score is 0 whatever the answers are")
  end
end

---@param value number
---@param places integer
---@return number
function scores.round(value, places)
  return tonumber(("%." .. places .. "f"):format(value)) or value
end

---A row for each relation.
---@param relations mf.Tally[]
---@param heading? string if they are not relations
---@return string
function scores.tabulate(relations, heading)
  local width = #(heading or "relation")
  for _, tally in ipairs(relations) do
    width = math.max(width, utf8.len(tally.relation) or 0)
  end
  local function padded(name)
    return name .. (" "):rep(width - (utf8.len(name) or 0))
  end
  local rows = { padded(heading or "relation") .. "  precision  recall      F1    gold  predicted" }
  for _, t in ipairs(relations) do
    rows[#rows + 1] = padded(t.relation)
      .. ("  %9.2f  %6.2f  %6.2f  %6d  %9d"):format(t.precision, t.recall, t.f1, t.gold, t.predicted)
  end
  return table.concat(rows, "\n")
end

---An object for JSON, with its fractions rounded.
---@param fields [string, any][] in order
---@return table
function scores.tidy(fields)
  local object, keys = {}, {}
  for i, field in ipairs(fields) do
    keys[i], object[field[1]] = field[1], math.type(field[2]) == "float" and scores.round(field[2], 2) or field[2]
  end
  return text.ordered(object, keys)
end

---An object for each relation.
---@param relations mf.Tally[]
---@param name_key? string if they are not relations
---@return table[]
function scores.list(relations, name_key)
  local objects = {}
  for i, tally in ipairs(relations) do
    local fields = {}
    for at, key in ipairs { "relation", "precision", "recall", "f1", "gold", "predicted", "correct" } do
      fields[at] = { at == 1 and name_key or key, tally[key] }
    end
    objects[i] = scores.tidy(fields)
  end
  return objects
end

---What a task's `score` returns.
---@param all mf.Scores
---@param counts mf.Counts
---@param headline number
---@param metric string its name
---@return table json
---@return string report
function scores.present(all, counts, headline, metric)
  local json = scores.tidy {
    { "score", headline },
    { "metric", metric },
    { "micro_f1", all.micro.f1 },
    { "macro_f1", all.macro_f1 },
    { "accuracy", all.accuracy },
    { "precision", all.micro.precision },
    { "recall", all.micro.recall },
    { "examples", counts.examples },
    { "skipped", counts.skipped },
    { "unknown_labels", counts.unknown_labels },
    { "relations", scores.list(all.relations) },
  }
  local report = {
    scores.tabulate(all.relations),
    "",
    ("%d examples, %d skipped, %d with an unknown label"):format(
      counts.examples,
      counts.skipped,
      counts.unknown_labels
    ),
    ("micro-F1 %.2f  macro-F1 %.2f  accuracy %.2f"):format(all.micro.f1, all.macro_f1, all.accuracy),
    ("score %.2f (%s)"):format(headline, metric),
  }
  return json, table.concat(report, "\n")
end

---Refuses the output that a softmax would choose if it is infinite, since the softmax is then NaN.
---@param where string
---@param best number
function scores.check_best(where, best)
  if math.abs(best) == math.huge then
    text.fail(where, "the model's best output is infinite, so there is no answer")
  end
end

return scores
