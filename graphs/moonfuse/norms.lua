-- Layers that normalise. Channels are last.
local affine = require "moonfuse.affine"
local check = require "moonfuse.check"
local is = require "moonfuse.kinds"
local mf = require "moonfuse"
local signature = require "moonfuse.signature"

---@class mf.NormSettings: mf.LayerSettings
---@field eps? number

---@class mf.BatchNormSettings: mf.NormSettings
---@field momentum? number the weight of each batch in the running statistics

local norms = {}

local function scale_and_shift(what, name, settings, weigh, finish)
  local form =
    { shape = { "inputs" }, init = 1, bias_init = 0, call = { is.floats "x" }, weigh = weigh, finish = finish }
  return affine.new(what, name, settings, form)
end

local function standardised(x, axes, eps)
  local centred = x - x:mean(axes, true)
  return centred * (centred:square():mean(axes, true) + eps):rsqrt()
end

local function positions_from(first, last)
  local positions = {}
  for at = first, last do
    positions[#positions + 1] = at
  end
  return positions
end

local function check_batched(what, x)
  if x:dim() < 2 then
    check.fail("%s: it takes a batch, any positions and then the channels, not %s", what, x)
  end
end

---Normalises the last axis to mean 0 and variance 1, then scales and shifts it.
---@param name string
---@param settings? mf.NormSettings
---@return mf.Layer
function norms.layer_norm(name, settings)
  ---@cast settings -?
  return scale_and_shift("layer_norm", name, settings, function(weight, x)
    return standardised(x, -1, settings.eps) * weight
  end)
end

---Divides the last axis by its root mean square, then scales it.
---@param name string
---@param settings? { eps?: number, init?: mf.Start, frozen?: boolean, inputs?: integer }
---@return mf.Layer
function norms.rms_norm(name, settings)
  ---@cast settings -?
  return scale_and_shift("rms_norm", name, settings, function(weight, x)
    return x * (x:square():mean(-1, true) + settings.eps):rsqrt() * weight
  end)
end

---Normalises each group of channels over all the positions of one example.
---@param name string
---@param groups integer
---@param settings? mf.NormSettings
---@return mf.Layer
function norms.group_norm(name, groups, settings)
  ---@cast settings table
  settings.groups = groups
  return scale_and_shift("group_norm", name, settings, function(weight, x)
    check_batched("group_norm", x)
    local shape, axes = x.shape, positions_from(1, x:dim() - 2)
    shape[#shape], shape[#shape + 1], axes[#axes + 1] = groups, math.floor(shape[#shape] / groups), -1
    return standardised(x:reshape(shape), axes, settings.eps):reshape(x.shape) * weight
  end)
end

---How many elements of x each channel has.
local function channel_size(x)
  return mf.full({ table.unpack(x.shape, 1, x:dim() - 1) }, 1):sum()
end

---Normalises each channel over the batch in training, and by running statistics in inference.
---@param name string
---@param settings? mf.BatchNormSettings
---@return mf.Layer
function norms.batch_norm(name, settings)
  ---@cast settings -?
  local stored, latest ---@type table<string, mf.Tensor>, table<string, mf.Tensor>
  local function take_in(key, value, counts)
    latest[key] = mf.where(counts, latest[key] + settings.momentum * (value:detach() - latest[key]), latest[key])
  end
  local function weigh(weight, x)
    check_batched("batch_norm", x)
    stored = stored
      or {
        mean = mf.state(name .. ".running_mean", weight.shape, 0),
        var = mf.state(name .. ".running_var", weight.shape, 1),
      }
    latest = latest or { mean = stored.mean, var = stored.var }
    local axes, size = positions_from(0, x:dim() - 2), channel_size(x)
    local mean, var = x:mean(axes), x:var(axes, { correction = 0 })
    take_in("mean", mean, size:gt(0))
    take_in("var", var * (size / (size - 1):maximum(1)), size:gt(1))
    return (x - mf.if_training(mean, stored.mean)) * ((mf.if_training(var, stored.var) + settings.eps):rsqrt() * weight)
  end
  return scale_and_shift("batch_norm", name, settings, weigh, function()
    for key, state in pairs(stored or {}) do
      mf.update(state, latest[key])
    end
  end)
end

local NAME = is.string "name"
local SETTINGS = signature.join(affine.SETTINGS, { is.amount("eps", 1e-5) })
local UNSHIFTED = { is.amount("eps", 2 ^ -23), is.init "init?", is.boolean("frozen", false), is.width "inputs?" }

signature.enforce(norms, {
  layer_norm = { NAME, settings = SETTINGS, conflict = affine.conflict },
  rms_norm = { NAME, settings = UNSHIFTED },
  group_norm = { NAME, is.positive "groups|num_groups", settings = SETTINGS, conflict = affine.conflict },
  batch_norm = {
    NAME,
    settings = signature.join(SETTINGS, { is.fraction("momentum", 0.1) }),
    conflict = affine.conflict,
  },
})

return norms
