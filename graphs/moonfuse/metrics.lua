-- Metrics: figures that a graph with no task reports. Each is a total and a weight, which the batches add up before one
-- is divided by the other. So a metric does not depend on how the data is cut into batches.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local leaves = require "moonfuse.leaves"
local maps = require "moonfuse.maps"
local masks = require "moonfuse.masks"
local sealed = require "moonfuse.sealed"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"
local views = require "moonfuse.views"

---@class mf.Metric

---@class mf.MetricSettings
---@field mask? mf.Tensor only the elements where it is not 0 count
---@field weight? mf.Tensor how much each element counts

---@class mf.AccuracySettings: mf.MetricSettings
---@field ignore_index? integer a label that counts for nothing

local metric, metrics = {}, {}

local RESERVED = { score = true, metric = true, loss = true, examples = true, counts = true, split = true }

local parts = setmetatable({}, { __mode = "k" }) ---@type table<mf.Metric, { values: mf.Tensor, weights: mf.Tensor }>

local function weights_of(what, values, settings)
  local weights = leaves.full(values.shape, 1)
  for _, key in ipairs { "weight", "mask" } do
    local given = settings[key]
    if given and not pcall(given.expand, given, values.shape) then
      check.fail("%s: the %s is %s, which does not broadcast to the values, %s", what, key, given, values)
    end
  end
  weights = settings.weight and weights * settings.weight or weights
  return settings.mask and maps.where(masks.checked(settings.mask), weights, 0) or weights
end

local function new_metric(values, weights)
  local made = sealed.seal({}, "a metric", "give settings in the call that makes it")
  parts[made] = { values = values, weights = weights }
  return made
end

---The mean of all the values in the data.
---@param values mf.Tensor
---@param settings? mf.MetricSettings
---@return mf.Metric
function metric.mean(values, settings)
  return new_metric(values, weights_of("mean", values, settings))
end

---The percentage of integer labels[...] that have the highest of logits[..., classes].
---@param logits mf.Tensor
---@param labels mf.Tensor
---@param settings? mf.AccuracySettings
---@return mf.Metric
function metric.accuracy(logits, labels, settings)
  ---@cast settings -?
  check.that(labels.dtype == "int", "accuracy: the labels", "integers, from mf.indices", labels)
  local answers = logits:argmax(-1)
  local is_same = answers:dim() == labels:dim()
  for at, axis in ipairs(labels.shape) do
    is_same = is_same and axis == answers.shape[at]
  end
  if not is_same then
    check.fail("accuracy: the labels must have the shape of %s without its last axis, but are %s", logits, labels)
  elseif logits:size(-1) == 1 then
    check.fail "accuracy: one logit is always the highest; for two classes take the mean of logit:gt(0):eq(label)"
  end
  local weights = weights_of("accuracy", labels, settings)
  weights = settings.ignore_index and weights:masked_fill(labels:eq(settings.ignore_index), 0) or weights
  return new_metric(100 * answers:eq(labels):float(), weights)
end

local COUNTED = { is.mask "mask?", is.floats "weight?" }

signature.enforce(metric, {
  mean = { is.floats "values", settings = COUNTED },
  accuracy = {
    is.floats "logits",
    is.tensor "labels",
    settings = signature.join(COUNTED, { is.integer "ignore_index?" }),
  },
})

local function has_count(values)
  for _, axis in ipairs(values.shape) do
    if type(axis) ~= "number" then
      return true
    end
  end
  return false
end

---A value that does not count may be anything, even NaN.
local function total_and_weight(name, given, is_whole)
  local part = parts[tensor.is(given) and metric.mean(given) or given]
  check.that(part, "model: metric " .. name, "a tensor, or from mf.metric.mean or mf.metric.accuracy", given)
  if not is_whole and not has_count(part.values) then
    check.fail(
      "model: metric %s is %s, one figure for a whole batch, so batches could not be averaged rightly; give the values "
        .. 'before their mean or sum, as reduction = "none" does, or set batch = "all"',
      name,
      part.values
    )
  end
  local terms = (part.values * part.weights):masked_fill(part.weights:eq(0), 0)
  return views.stack({ terms:sum(), part.weights:sum() }, 0)
end

local read_best = signature.fields("model: best", { is.string "highest?", is.string "lowest?" }, function(best)
  return not best.highest == not best.lowest and 'give one metric, as { highest = "accuracy" } or { lowest = "error" }'
end)

---Adds the `metrics` of mf.model to the graph.
---@param named table<string, mf.Metric|mf.Tensor>
---@param best? { highest?: string, lowest?: string }
---@param is_whole boolean whether the data is always one batch
function metrics.declare(named, best, is_whole)
  local choice = read_best(best or { lowest = "loss" })
  local followed = choice.highest or choice.lowest
  if choice.lowest ~= "loss" and not named[followed] then
    local known = table.concat(check.keys(sealed.contents(named)), ", ")
    check.fail(
      'model: best: there is no metric "%s"; %s',
      followed,
      known == "" and "give `metrics`" or "it has " .. known
    )
  end
  for name, given in pairs(named) do
    check.that(type(name) == "string", "model: the key of a metric", "its name", name)
    if RESERVED[name] then
      check.fail('model: a metric cannot be named "%s", which is a key of the scores already', name)
    end
    local direction = name == choice.highest and 1 or name == choice.lowest and -1 or 0
    ir.add_metric(name, total_and_weight(name, given, is_whole), direction)
  end
  sealed.seal(named, "the metrics", "give them all before mf.model reads them")
  sealed.seal(best or {}, "best", "give it before mf.model reads it")
end

---The language's `mf.metric`.
metrics.public = sealed.guard(metric, "mf.metric", "give settings in the call that makes a metric")

return metrics
