-- Layers with a weight and a bias.
local is = require "moonfuse.kinds"
local layer = require "moonfuse.layer"
local leaves = require "moonfuse.leaves"
local signature = require "moonfuse.signature"

---@class mf.LayerSettings
---@field inputs? integer the width of the input, so that the parameters can be read before the first call
---@field bias? boolean true unless given
---@field init? mf.Start of the weight
---@field bias_init? mf.Start
---@field frozen? boolean

---@class mf.AffineForm
---@field shape mf.SlotShape of the weight
---@field init any of the weight, and of the bias unless that has its own
---@field bias_init? number
---@field weigh fun(weight: mf.Tensor, ...: mf.Tensor): mf.Tensor
---@field call? mf.Signature one input, unless given
---@field measures? string[]
---@field finish? fun() see mf.LayerPlan

local affine = {}

---The settings of every such layer, and those of one with a single input.
affine.WEIGHTS = { is.boolean("bias", true), is.init "init?", is.init "bias_init?", is.boolean("frozen", false) }
affine.SETTINGS = signature.join(affine.WEIGHTS, { is.width "inputs?" })

---@param settings mf.LayerSettings
---@return string|false|nil
function affine.conflict(settings)
  return settings.bias_init and not settings.bias and "bias_init has no effect with bias = false"
end

---Uniform within 1 / sqrt(fan-in), where each output sees `share` times the width called `measure`.
---@param measure string
---@param share number
---@return fun(widths: mf.Widths): mf.Init
function affine.within_fan_in(measure, share)
  return function(widths)
    local bound = 1 / math.sqrt(math.max(widths[measure] * share, 1))
    return leaves.uniform(-bound, bound)
  end
end

---A layer that gives weigh(weight, x) + bias.
---@param what string
---@param name string
---@param settings any
---@param form mf.AffineForm
---@return mf.Layer
function affine.new(what, name, settings, form)
  local bias_init = settings.bias_init or form.bias_init or form.init
  return layer.new {
    what = what,
    name = name,
    slots = {
      { key = "weight", shape = form.shape, init = settings.init or form.init },
      { key = "bias", shape = { form.shape[1] }, init = bias_init, is_absent = not settings.bias },
    },
    frozen = settings.frozen,
    call = form.call or { is.tensor "x" },
    measures = form.measures or { "inputs" },
    inputs = settings.inputs,
    groups = settings.groups,
    finish = form.finish,
    apply = function(weights, ...)
      local weighed = form.weigh(weights.weight, ...)
      return weights.bias and weighed + weights.bias or weighed
    end,
  }
end

return affine
