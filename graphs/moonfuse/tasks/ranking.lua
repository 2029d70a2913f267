-- Scores of candidate facts that are ranked by confidence, as percentages.

local ranking = {}

---@class mf.Ranking
---@field area number under the precision-recall curve: the mean over the gold facts of the precision at each
---@field best_f1 number
---@field threshold number gives that F1, if confidences at or above it are accepted; 0.5 if none is right

---Calls `visit` at each distinct confidence, from the highest down, so that ties stand or fall together.
---@param right number[]
---@param wrong number[]
---@param visit fun(correct: integer, predicted: integer, confidence: number, next_confidence: number?): boolean? stop
local function descend(right, wrong, visit)
  table.sort(right)
  table.sort(wrong)
  local right_left, wrong_left = #right, #wrong
  local function highest()
    local a, b = right[right_left], wrong[wrong_left]
    return a and b and math.max(a, b) or a or b
  end
  local confidence = highest()
  while confidence do
    while right[right_left] == confidence do
      right_left = right_left - 1
    end
    while wrong[wrong_left] == confidence do
      wrong_left = wrong_left - 1
    end
    local correct, following = #right - right_left, highest()
    if visit(correct, correct + #wrong - wrong_left, confidence, following) then
      return
    end
    confidence = following
  end
end

---The threshold lies midway between the last candidate that is accepted and the next, or 0.
---@param right number[] confidences, from 0 to 1, of the candidates that are gold facts. Both lists get sorted
---@param wrong number[] those of the others. Neither may hold NaN
---@param gold integer how many facts there are, including those that are not candidates
---@return mf.Ranking
function ranking.measure(right, wrong, gold)
  local result, found = { area = 0.0, best_f1 = 0.0, threshold = 0.5 }, 0
  descend(right, wrong, function(correct, predicted, confidence, following)
    if correct > found then
      result.area, found = result.area + 100 * (correct - found) / gold * correct / predicted, correct
      local f1 = 200 * correct / (predicted + gold)
      if f1 > result.best_f1 then
        result.best_f1, result.threshold = f1, (confidence + (following or 0)) / 2
      end
    end
    return correct == #right
  end)
  return result
end

---Precision of the most confident candidates. A tie at the cut counts in proportion.
---@param right number[] as for `measure`
---@param wrong number[]
---@param count integer how many to take, or all if there are fewer
---@return number
function ranking.precision_at(right, wrong, count)
  count = math.min(count, #right + #wrong)
  local hits, taken = 0, 0
  descend(right, wrong, function(correct, predicted)
    local reached = math.min(predicted, count)
    hits, taken = hits + (correct - hits) * (reached - taken) / (predicted - taken), reached
    return reached == count
  end)
  return count > 0 and 100 * hits / count or 0.0
end

---The recalls and precisions of about 200 points at most, which is enough for a smooth chart.
---@param right number[] as for `measure`
---@param wrong number[]
---@param gold integer
---@return [number, number][]
function ranking.curve(right, wrong, gold)
  local points, next_recall = {}, 0
  descend(right, wrong, function(correct, predicted)
    local recall = 100 * correct / gold
    if correct > 0 and (recall >= next_recall or correct == #right) then
      points[#points + 1], next_recall = { recall, 100 * correct / predicted }, recall + 0.5
    end
    return correct == #right
  end)
  return points
end

return ranking
