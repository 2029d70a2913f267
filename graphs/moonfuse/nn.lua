-- Layers and losses, with PyTorch's parameter names, layouts and initialisers.
local affine = require "moonfuse.affine"
local check = require "moonfuse.check"
local convolution = require "moonfuse.convolution"
local dropout = require "moonfuse.dropout"
local is = require "moonfuse.kinds"
local layer = require "moonfuse.layer"
local leaves = require "moonfuse.leaves"
local losses = require "moonfuse.losses"
local mf = require "moonfuse"
local norms = require "moonfuse.norms"
local products = require "moonfuse.products"
local recurrent = require "moonfuse.recurrent"
local sealed = require "moonfuse.sealed"
local signature = require "moonfuse.signature"

local nn = {
  attention = require "moonfuse.attention",
  lora = require "moonfuse.lora",
  rotary = require "moonfuse.rotary",
  conv1d = convolution.conv1d,
  conv2d = convolution.conv2d,
  max_pool1d = convolution.max_pool1d,
  max_pool2d = convolution.max_pool2d,
  avg_pool1d = convolution.avg_pool1d,
  avg_pool2d = convolution.avg_pool2d,
  layer_norm = norms.layer_norm,
  rms_norm = norms.rms_norm,
  group_norm = norms.group_norm,
  batch_norm = norms.batch_norm,
  dropout = dropout.apply,
  locked_dropout = dropout.locked,
  word_dropout = dropout.words,
  lstm = recurrent.lstm,
  gru = recurrent.gru,
  cross_entropy = losses.cross_entropy,
  nll_loss = losses.nll_loss,
  binary_cross_entropy_with_logits = losses.binary_cross_entropy_with_logits,
  mse_loss = losses.mse_loss,
  l1_loss = losses.l1_loss,
  kl_div = losses.kl_div,
}

---x[..., inputs] gives [..., outputs], with the weight [outputs, inputs].
---@param name string
---@param outputs integer
---@param settings? mf.LayerSettings
---@return mf.Layer
function nn.linear(name, outputs, settings)
  return affine.new("linear", name, settings, {
    shape = { outputs, "inputs" },
    init = affine.within_fan_in("inputs", 1),
    weigh = function(weight, x)
      return products.contract("linear", "...i,oi->...o", { x, weight })
    end,
  })
end

---a[..., left] and b[..., right] give [..., outputs], with the weight [outputs, left, right].
---@param name string
---@param outputs integer
---@param settings? { bias?: boolean, init?: mf.Start, bias_init?: mf.Start, frozen?: boolean }
---@return mf.Layer
function nn.bilinear(name, outputs, settings)
  return affine.new("bilinear", name, settings, {
    shape = { outputs, "left", "right" },
    init = affine.within_fan_in("left", 1),
    call = { is.tensor "left", is.tensor "right" },
    measures = { "left", "right" },
    weigh = function(weight, a, b)
      return products.contract("bilinear", "...i,oij,...j->...o", { a, weight, b })
    end,
  })
end

---indices[...] gives [..., width], from the weight [rows, width]. The row `padding_idx` is zeros, and does not learn.
---@param name string
---@param rows integer
---@param width integer
---@param settings? { init?: mf.Start, frozen?: boolean, padding_idx?: integer }
---@return mf.Layer
function nn.embedding(name, rows, width, settings)
  ---@cast settings -?
  local padding = settings.padding_idx
  check.that(not padding or padding >= -rows and padding < rows, "embedding: padding_idx", "one of its rows", padding)
  local init = padding and leaves.with_zero_row(settings.init, padding % rows) or settings.init --[[@as mf.Init]]
  return layer.new {
    what = "embedding",
    name = name,
    slots = { { key = "weight", shape = { rows, width }, init = init } },
    frozen = settings.frozen,
    call = { is.tensor "indices" },
    measures = {},
    apply = function(weights, indices)
      local weight = weights.weight
      local vectors = padding and mf.where(mf.iota(rows):eq(padding % rows):unsqueeze(-1), weight:detach(), weight)
      return (vectors or weight):gather(0, indices)
    end,
  }
end

---indices[...] gives integers [..., classes]: 1 at each index, and 0 elsewhere.
---@param indices mf.Tensor
---@param classes integer
---@return mf.Tensor
function nn.one_hot(indices, classes)
  local positions = mf.iota(classes)
  -- The gather changes no index, but has one that is out of range refused.
  return positions:gather(0, indices):unsqueeze(-1):eq(positions)
end

---The softmax of x[rows, ...] over the rows that have the same group.
---@param x mf.Tensor
---@param groups mf.Tensor indices [rows]
---@param size mf.Axis how many groups there are
---@return mf.Tensor
function nn.softmax_within(x, groups, size)
  local highest = x:detach():scatter_max(0, groups, size)
  local weights = (x - highest:gather(0, groups)):exp()
  local totals = weights:scatter_add(0, groups, size)
  return weights / (totals + totals:eq(0)):gather(0, groups)
end

local NAME, OUTPUTS, FROZEN = is.string "name", is.width "outputs", is.boolean("frozen", false)

signature.enforce(nn, {
  linear = { NAME, OUTPUTS, settings = affine.SETTINGS, conflict = affine.conflict },
  bilinear = { NAME, OUTPUTS, settings = affine.WEIGHTS, conflict = affine.conflict },
  embedding = {
    NAME,
    is.positive "rows",
    is.width "width",
    settings = { is.init("init?", mf.normal()), FROZEN, is.integer "padding_idx?" },
  },
  one_hot = { is.tensor "indices", is.positive "classes|num_classes" },
  softmax_within = { is.floats "x", is.tensor "groups", is.axis "size" },
})

setmetatable(nn, {
  __index = function(_, key)
    check.fail("moonfuse.nn has no function %s; it has %s", check.show(key), table.concat(check.keys(nn), ", "))
  end,
})

return sealed.guard(nn, "moonfuse.nn", "the module has no settings")
