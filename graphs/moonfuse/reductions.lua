-- Reductions, and the softmaxes made of them.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local masks = require "moonfuse.masks"
local numbers = require "moonfuse.numbers"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---One axis, a list of them, or nil for all.
---@alias mf.Axes mf.Axis|mf.Axis[]|nil
---`true` or `{ keepdim = true }` keeps each reduced axis, with width 1.
---@alias mf.Keep boolean|{ keepdim: boolean }|nil
---@alias mf.Reduction fun(self: mf.Tensor, axes: mf.Axes, keep: mf.Keep): mf.Tensor
---@alias mf.SpreadSettings { correction?: number, keepdim?: boolean }
---@alias mf.Spread fun(self: mf.Tensor, axes: mf.Axes, settings?: mf.SpreadSettings): mf.Tensor

---@class mf.Tensor
---@field sum mf.Reduction
---@field prod mf.Reduction
---@field mean mf.Reduction
---@field max mf.Reduction
---@field min mf.Reduction
---@field argmax mf.Reduction
---@field argmin mf.Reduction
---@field norm mf.Reduction
---@field logsumexp mf.Reduction
---@field var mf.Spread
---@field std mf.Spread
local Tensor = tensor.methods

local LOWEST_FLOAT = -(2 - 2 ^ -23) * 2 ^ 127

---The positions of some axes, last first.
local function positions_of(what, x, axes)
  local positions, seen = {}, {}
  if axes == nil then
    for at = 1, x:dim() do
      positions[at] = at - 1
    end
  end
  for _, axis in ipairs(type(axes) == "table" and axes or { axes }) do
    local at = tensor.position(what, x, axis)
    if seen[at] then
      check.fail("%s: axis %d of %s is given twice", what, at, x)
    end
    positions[#positions + 1], seen[at] = at, true
  end
  table.sort(positions, function(a, b)
    return a > b
  end)
  return positions
end

---Puts back, with width 1, the axes that reducing x took from `result`.
local function keep_axes(result, x, positions)
  local shape = x.shape
  for _, at in ipairs(positions) do
    shape[at + 1] = 1
  end
  return ir.reshape(result, shape)
end

local X, AXES, KEEPDIM = is.tensor "x", is.axes "axes|axis|dim?", is.boolean("keepdim", false)

local function reduce_axes(name, reduce, x, axes, keepdim, correction)
  local positions = positions_of(name, x, axes)
  local result = reduce(x, positions, correction)
  return keepdim and keep_axes(result, x, positions) or result
end

---Adds the method that calls reduce(x, positions).
local function define(name, reduce)
  Tensor[name] = signature.define(name, { X, AXES, KEEPDIM }, function(x, axes, keepdim)
    return reduce_axes(name, reduce, x, axes, keepdim)
  end)
end

---Likewise for reduce(x, positions, correction). A bare `true` after the axes is `unbiased` in PyTorch, and would be
---`keepdim` here, so both settings go by name alone.
local function define_spread(name, reduce)
  local row = { X, AXES, settings = { is.amount("correction", 1), KEEPDIM } }
  Tensor[name] = signature.define(name, row, function(x, axes, settings)
    return reduce_axes(name, reduce, x, axes, settings.keepdim, settings.correction)
  end)
end

local function is_ragged(axis)
  return tensor.is_count(axis) and axis.parent ~= nil
end

---Whether the reduction takes ragged axes together with their parent.
local function spans_examples(x, positions)
  local ragged = false
  for _, at in ipairs(positions) do
    ragged = ragged or is_ragged(x:size(at))
  end
  return ragged and positions[#positions] == 0
end

---How many elements go into each result: a number, or a tensor that broadcasts against the results.
local function population(x, positions)
  local spans = spans_examples(x, positions)
  local width, varying = 1, nil
  for _, at in ipairs(positions) do
    local extent = tensor.extent(x:size(at), spans and 1 or x:dim() - #positions)
    if type(extent) == "number" then
      width = width * extent
    elseif not (spans and at == 0) then
      varying = varying and varying * extent:float() or extent:float()
    end
  end
  if not varying then
    return width
  end
  varying = spans and varying:sum() or varying
  return width == 1 and varying or varying * width
end

---A sum over `count` elements, divided by that. With none, it stays 0.
local function share(total, count)
  if type(count) == "number" then
    return total / (count > 0 and count or 1)
  end
  return total / count:masked_fill(count:le(0), 1)
end

local function sum(x, positions)
  return ir.reduce("sum", x, positions)
end

local function mean(x, positions)
  return share(sum(x, positions):float(), population(x, positions))
end

local function max_by_axis(x, positions)
  for _, at in ipairs(positions) do
    x = ir.reduce("max", x, { at })
  end
  return x
end

local function max(x, positions)
  if not spans_examples(x, positions) then
    return max_by_axis(x, positions)
  end
  -- An empty example's own maximum is 0, which must not beat the others' elements.
  local inner = { table.unpack(positions, 1, #positions - 1) }
  local sizes = population(x, inner) --[[@as mf.Tensor]]
  local lowest = x.dtype == "int" and numbers.LOWEST_INT or -math.huge
  local each = max_by_axis(x, inner):masked_fill(sizes:eq(0), lowest)
  return ir.reduce("max", each, { 0 }):masked_fill(sizes:sum():eq(0), 0)
end

---Values in the opposite order. The lowest integer has no negative.
local function reversed(x)
  return x.dtype == "int" and -1 - x or -x
end

local function min(x, positions)
  local least = reversed(max(reversed(x), positions))
  if x.dtype == "float" then
    return least
  end
  return least * Tensor.ne(population(x, positions) --[[@as mf.Tensor]], 0)
end

local function argmax(x, positions)
  if #positions ~= 1 then
    check.fail("argmax and argmin take one axis of %s", x)
  end
  return ir.reduce("argmax", x, positions)
end

---The root of a sum of squares, whose gradient at 0 is 0.
local function root(squares)
  local zero = squares:eq(0)
  return (squares + zero):sqrt():masked_fill(zero, 0)
end

---a - b of integers, as floats: large ones that lie close together are not rounded first, and none wraps round.
local function difference(a, b)
  local rough = a:float() - b:float()
  return rough:masked_fill(rough:abs():lt(2 ^ 30), a - b)
end

local function variance(x, positions, correction)
  if x.dtype == "int" then
    x = difference(x, keep_axes(mean(x, positions):int(), x, positions))
  end
  local centred = x - keep_axes(mean(x, positions), x, positions)
  local freedom = population(x, positions) - correction
  return share(sum(centred:square(), positions), freedom)
end

define("sum", sum)
define("mean", mean)
define("max", max)
define("min", min)
define("argmax", argmax)
define_spread("var", variance)

define("prod", function(x, positions)
  return ir.reduce("prod", x, positions)
end)

define("argmin", function(x, positions)
  return argmax(reversed(x), positions)
end)

define_spread("std", function(x, positions, correction)
  return root(variance(x, positions, correction))
end)

define("norm", function(x, positions)
  return root(sum(x:float():square(), positions))
end)

define("logsumexp", function(x, positions)
  local peak = max(x:float():detach(), positions):clamp(LOWEST_FLOAT, -LOWEST_FLOAT)
  return sum((x - keep_axes(peak, x, positions)):exp(), positions):log() + peak
end)

local function integers_less_their_maximum(what, x, axes, mask)
  local seen = mask and x:masked_fill(mask:eq(0), numbers.LOWEST_INT) or x
  local positions = positions_of(what, seen, axes)
  return difference(x, keep_axes(max(seen, positions), seen, positions))
end

---Scores less their maximum, their exponentials, and the sum of those. In a row that is all -inf the maximum is
---raised to a number and the sum to 1, so that the row gives zeros and no NaN.
local function exponentiate(what, x, axes, mask)
  mask = mask and masks.checked(mask)
  local scores = x.dtype == "int" and integers_less_their_maximum(what, x, axes, mask) or x
  if mask ~= nil then
    scores = scores:masked_fill(mask:eq(0), -math.huge)
  end
  local positions = positions_of(what, scores, axes)
  local lowered = scores - keep_axes(max(scores:detach(), positions):maximum(LOWEST_FLOAT), scores, positions)
  local weights = lowered:exp()
  local total = sum(weights, positions)
  return lowered, weights, keep_axes(total + total:eq(0), scores, positions)
end

---Positions where the mask is 0 get no weight. A row with no other position is all zeros.
---@param axes mf.Axis|mf.Axis[]
---@param mask? mf.Tensor
---@return mf.Tensor
function Tensor:softmax(axes, mask)
  local _, weights, total = exponentiate("softmax", self, axes, mask)
  return weights * (1 / total) -- one division a row, forward and backward
end

---Positions where the mask is 0 get -inf.
---@param axes mf.Axis|mf.Axis[]
---@param mask? mf.Tensor
---@return mf.Tensor
function Tensor:log_softmax(axes, mask)
  local lowered, _, total = exponentiate("log_softmax", self, axes, mask)
  return lowered - total:log()
end

---Scales to unit length along an axis. A vector of zeros stays one.
---@param axis mf.Axis
---@return mf.Tensor
function Tensor:normalize(axis)
  return self / self:norm(axis, true):maximum(1e-12)
end

signature.enforce(Tensor, {
  softmax = { X, is.axes "axes|axis|dim", is.mask "mask?" },
  log_softmax = { X, is.axes "axes|axis|dim", is.mask "mask?" },
  normalize = { X, is.axes "axis|dim" },
})
