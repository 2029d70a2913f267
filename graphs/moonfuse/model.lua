-- mf.model, which ends a script.
local check = require "moonfuse.check"
local declare_pipeline = require "moonfuse.pipeline"
local host = require "moonfuse.host"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local layer = require "moonfuse.layer"
local leaves = require "moonfuse.leaves"
local metrics = require "moonfuse.metrics"
local sealed = require "moonfuse.sealed"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---Gives options from the training file: its tensors' shapes, its path, and the largest of each tensor of integers.
---@alias mf.Sizes fun(shapes: table<string, integer[]>, file: string, largest: table<string, integer>): table

---@class mf.Model
---@field outputs? table<string, mf.Tensor> what inference gives
---@field loss? mf.Tensor a scalar
---@field optimizer? mf.Optimizer mf.adam() unless given
---@field metrics? table<string, mf.Metric|mf.Tensor> what a graph with no task reports; a tensor gives its mean
---@field best? { highest?: string, lowest?: string } the metric that chooses the epoch; the lowest loss unless given
---@field task? table reads corpora and scores predictions
---@field pretrained? mf.Pretrained the kind of model that its task and some of its weights come from
---@field sizes? mf.Sizes for a graph with no task
---@field pipeline? mf.Pipeline trains in its own way
---@field epochs? integer
---@field batch? integer|"all" with "all", each step takes the whole file
---@field patience? integer training stops after this many epochs with no better development score

local OPTIMIZER = is.such_that("the result of a call such as mf.adam { rate = 1e-3 }", function(optimizer)
  return type(optimizer) == "table" and optimizer.add_updates
end)

local BATCH = is.kind('a whole number, 1 or more, or "all"', function(batch, what)
  return batch == "all" and batch or is.positive.accept(batch, what)
end)

local read_model = signature.fields("model", {
  is.table "outputs?",
  is.tensor "loss?",
  OPTIMIZER "optimizer?",
  is.table "metrics?",
  is.table "best?",
  is.table "task?",
  is.table "pretrained?",
  is.callback "sizes?",
  is.table "pipeline?",
  is.positive "epochs?",
  BATCH "batch?",
  is.positive "patience?",
}, function(model)
  return not model.loss and model.optimizer and "an optimizer needs a loss"
    or not model.loss and not next(sealed.contents(model.outputs or {})) and "there are no outputs and no loss"
    or model.sizes and model.task and "`sizes` is for a graph with no task; a task sets options in its `prepare`"
    or (model.metrics or model.best) and model.task and "`metrics` and `best` are for a graph with no task to score it"
    or (model.metrics or model.best) and not model.loss and "`metrics` and `best` need a loss"
    or model.batch == "all" and model.task and 'batch = "all" is for a graph with no task'
    or model.pretrained and not model.task and "`pretrained` needs a task, through which the encoder is read"
end)

local function add_outputs(outputs)
  for name, output in pairs(outputs) do
    check.that(type(name) == "string", "model: the key of an output", "its name", name)
    check.that(not name:find "^moonfuse%.cache%.", "model: an output's name", "one that caches do not use", name)
    ir.add_output(name, tensor.check("model: output " .. name, output))
  end
  sealed.seal(outputs, "the outputs", "give them all before mf.model reads them")
end

---Says what the graph computes and how it trains. A script calls it once.
---@param model mf.Model
---@return mf.Model
local function declare_model(model)
  local given = read_model(model)
  sealed.seal(model, "the model", "give it in the call of mf.model")
  local is_whole = given.batch == "all"
  host.set_model(
    sealed.contents(model),
    given.epochs or 0,
    not is_whole and given.batch or 0,
    given.patience or 0,
    is_whole
  )
  layer.finish_all()
  add_outputs(given.outputs or {})
  metrics.declare(given.metrics or {}, given.best, is_whole)
  if given.pipeline then
    declare_pipeline(given.pipeline)
  end
  if given.loss then
    ir.set_loss(given.loss)
    local optimizer = given.optimizer or require("moonfuse").adam()
    optimizer.add_updates(leaves.start_training())
  end
  return model
end

return signature.define("model", { is.table "model" }, declare_model)
