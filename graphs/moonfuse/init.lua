-- The Moonfuse language. docs/language.md describes it.
local check = require "moonfuse.check"
local gradients = require "moonfuse.gradients"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local leaves = require "moonfuse.leaves"
local maps = require "moonfuse.maps"
local metrics = require "moonfuse.metrics"
local optimizers = require "moonfuse.optimizers"
local products = require "moonfuse.products"
local sealed = require "moonfuse.sealed"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"
local views = require "moonfuse.views"
require "moonfuse.reductions"
require "moonfuse.scan"
require "moonfuse.sorting"
require "moonfuse.windows"

local mf = {
  options = require "moonfuse.options",
  model = require "moonfuse.model",
  metric = metrics.public,

  count = leaves.count,
  ragged = leaves.ragged,
  input = leaves.input,
  indices = leaves.indices,
  parameter = leaves.parameter,
  state = leaves.state,
  cache = require "moonfuse.cache",
  normal = leaves.normal,
  uniform = leaves.uniform,
  tensor = leaves.tensor,
  full = leaves.full,
  iota = leaves.iota,

  where = maps.where,
  concat = views.concat,
  stack = views.stack,
  einsum = products.einsum,
  matmul = tensor.methods.matmul,
  grad = gradients.grad,
  checkpoint = gradients.checkpoint,
  is_tensor = signature.define("is_tensor", { is.anything "value?" }, tensor.is),

  sgd = optimizers.sgd,
  adam = optimizers.adam,
  adamw = optimizers.adamw,
  optimizer = optimizers.optimizer,
  schedule = require "moonfuse.schedules",

  ---Uniform in [0, 1): a stream of its own for each call, and fresh values in each step.
  ---@type fun(shape: mf.Shape): mf.Tensor
  random = ir.random,

  ---The size of an axis: an integer scalar, or one integer an example if it is ragged.
  ---@type fun(axis: mf.Axis): mf.Tensor
  size_of = ir.size_of,

  ---The number of the step that is being taken, from 1, as a float scalar.
  ---@type fun(): mf.Tensor
  step_number = ir.step_number,

  ---How many steps the whole run will take, as a float scalar.
  ---@type fun(): mf.Tensor
  total_steps = ir.total_steps,

  ---The first tensor in training, and the second in inference.
  ---@type fun(training: mf.Tensor, inferring: mf.Tensor): mf.Tensor
  if_training = ir.if_training,

  ---The gradient of the loss with respect to a parameter. Only updates may use it.
  ---@type fun(parameter: mf.Tensor): mf.Tensor
  gradient = ir.gradient_of,

  ---Gives a state or parameter its value for the next step. All updates read the old values.
  ---@type fun(target: mf.Tensor, value: mf.Tensor)
  update = optimizers.update,
}

signature.enforce(mf, {
  random = { is.shape "shape" },
  size_of = { is.axis "axis" },
  step_number = {},
  total_steps = {},
  if_training = { is.tensor "training", is.tensor "inferring" },
  gradient = { is.tensor "parameter" },
})

-- Every method of a tensor is a function too: mf.tanh(x) is x:tanh().
setmetatable(mf, {
  __index = function(_, key)
    return tensor.methods[key] or check.fail("moonfuse has no function %s", check.show(key))
  end,
})

return sealed.guard(mf, "moonfuse", "the module has no settings")
