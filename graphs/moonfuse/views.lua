-- Methods that rearrange elements: views, gathers and scatters.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---@class mf.Tensor
local Tensor = tensor.methods
local position = tensor.position
local views = {}

---A copy of a list that was given either as one table or as separate arguments.
local function list_of(what, first, ...)
  if type(first) == "table" and ... then
    check.ignored("%s: give the axes either as one list or one by one, and not both", what)
  end
  return type(first) == "table" and { table.unpack(first) } or { first, ... }
end

local function leading_axes(x, count)
  return { table.unpack(x.shape, 1, count) }
end

local function product_of_widths(shape)
  local product = 1
  for _, axis in ipairs(shape) do
    product = product * (type(axis) == "number" and axis ~= -1 and axis or 1)
  end
  return product
end

local function width_at(what, x, at)
  local axis = x.shape[at + 1]
  if tensor.is_count(axis) then
    check.fail("%s: axis %d of %s is a count, and only widths can be cut or merged", what, at, x)
  end
  return axis
end

local function is_empty(x)
  return product_of_widths(x.shape) == 0
end

---The primitive needs a row to index, so an empty axis is lent one where there are no indices to reach it.
local function gather(x, at, indices)
  local shape = x.shape
  if shape[at + 1] == 0 and is_empty(indices) then
    shape[at + 1] = 1
    x = ir.concat({ x, ir.constant(x.dtype, shape, 0) }, at)
  end
  return ir.gather(x, at, indices)
end

---Likewise for a scatter.
local function scatter(primitive, x, at, indices, size)
  if size == 0 and is_empty(indices) then
    return ir.slice(primitive(x, at, indices, 1), at, 0, 0)
  end
  return primitive(x, at, indices, size)
end

---One width may be -1, for whatever is left. Counts stay whole and in order.
---@param ... mf.Axis|mf.Shape
---@return mf.Tensor
function Tensor:reshape(...)
  local shape = list_of("reshape", ...)
  for at, axis in ipairs(shape) do
    if axis == -1 then
      shape[at] = math.floor(product_of_widths(self.shape) / math.max(product_of_widths(shape), 1))
      break
    end
  end
  return ir.reshape(self, shape)
end

---Merges the widths from `first` to `last`, which is the last axis unless given.
---@param first? mf.Axis
---@param last? mf.Axis
---@return mf.Tensor
function Tensor:flatten(first, last)
  ---@cast first -?
  ---@cast last -?
  local from, to = position("flatten", self, first), position("flatten", self, last)
  check.that(from <= to, "flatten: the first axis", "at or before the last", first)
  local shape = self.shape
  local merged = 1
  for at = from, to do
    merged = merged * width_at("flatten", self, at)
    table.remove(shape, from + 1)
  end
  table.insert(shape, from + 1, merged)
  return ir.reshape(self, shape)
end

---Adds an axis of width 1, which will have this position.
---@param axis integer
---@return mf.Tensor
function Tensor:unsqueeze(axis)
  local shape = self.shape
  table.insert(shape, position("unsqueeze", self, axis, 1) + 1, 1)
  return ir.reshape(self, shape)
end

---Removes an axis of width 1.
---@param axis integer
---@return mf.Tensor
function Tensor:squeeze(axis)
  local shape = self.shape
  if table.remove(shape, position("squeeze", self, axis) + 1) ~= 1 then
    check.fail("squeeze: axis %s of %s does not have width 1", axis, self)
  end
  return ir.reshape(self, shape)
end

---@param ... mf.Axis|mf.Axis[] for each axis of the result, the axis that it was
---@return mf.Tensor
function Tensor:permute(...)
  local order = list_of("permute", ...)
  if #order ~= self:dim() then
    check.fail("permute: %s has %d axes, but %d were given", self, self:dim(), #order)
  end
  for at, axis in ipairs(order) do
    order[at] = position("permute", self, axis)
  end
  return ir.transpose(self, order)
end

---Swaps two axes: the last two, unless given.
---@param first? mf.Axis
---@param second? mf.Axis
---@return mf.Tensor
function Tensor:transpose(first, second)
  ---@cast first -?
  ---@cast second -?
  local a, b, order = position("transpose", self, first), position("transpose", self, second), {}
  for at = 1, self:dim() do
    order[at] = at - 1
  end
  order[a + 1], order[b + 1] = b, a
  return ir.transpose(self, order)
end

---Broadcasts to a shape, in which -1 keeps an axis as it is.
---@param ... mf.Axis|mf.Shape
---@return mf.Tensor
function Tensor:expand(...)
  local shape, own = list_of("expand", ...), self.shape
  for at, axis in ipairs(shape) do
    shape[at] = axis == -1 and own[at - #shape + #own] or axis
  end
  return ir.broadcast(self, shape)
end

---Every `step`-th position from `first` up to, but without, `stop`. Negative ones count from the end.
---@param axis mf.Axis
---@param first integer
---@param stop? integer the end, unless given
---@param step? integer 1 unless given
---@return mf.Tensor
function Tensor:slice(axis, first, stop, step)
  ---@cast step -?
  local at = position("slice", self, axis)
  local width = width_at("slice", self, at)
  stop = stop or width
  local from, to = first < 0 and first + width or first, stop < 0 and stop + width or stop
  local run = ir.slice(self, at, from, to - from)
  step = math.min(step, math.max(to - from, 1))
  return ir.window(run, at, math.ceil((to - from) / step), step, 0)
end

---Cuts a width into equal parts.
---@param parts integer
---@param axis mf.Axis
---@return mf.Tensor ...
function Tensor:chunk(parts, axis)
  local width, pieces = width_at("chunk", self, position("chunk", self, axis)), {}
  if width % parts ~= 0 then
    check.fail("chunk: axis %s of %s does not divide into %d equal parts", axis, self, parts)
  end
  for part = 1, parts do
    pieces[part] = self:slice(axis, (part - 1) * width / parts, part * width / parts)
  end
  return table.unpack(pieces)
end

---Cuts a width into parts of these sizes, or of one size, of which the last part may fall short.
---@param sizes integer|integer[]
---@param axis? mf.Axis 0 unless given
---@return mf.Tensor ...
function Tensor:split(sizes, axis)
  ---@cast axis -?
  local at = position("split", self, axis)
  local width, first, pieces = width_at("split", self, at), 0, {}
  if type(sizes) == "number" then
    check.that(sizes > 0, "split: the size", "1 or more", sizes)
    repeat
      pieces[#pieces + 1], first = ir.slice(self, at, first, math.min(sizes, width - first)), first + sizes
    until first >= width
    return table.unpack(pieces)
  end
  ---@cast sizes integer[]
  for n, size in ipairs(sizes) do
    pieces[n], first =
      size <= width - first and ir.slice(self, at, first, size) or nil, first + math.min(size, width + 1)
  end
  if first ~= width then
    check.fail("split: the sizes %s do not add up to axis %d of %s", table.concat(sizes, ", "), at, self)
  end
  return table.unpack(pieces)
end

---One position of an axis, which goes. A negative one counts from the end of each example.
---@param axis mf.Axis
---@param index integer
---@return mf.Tensor
function Tensor:select(axis, index)
  local at = tensor.position_of_rows("select", self, axis)
  local size = self:size(at)
  if type(size) == "number" then
    if index < -size or index >= size then
      check.fail("select: axis %d of %s has no position %d", at, self, index)
    end
    return ir.slice(self, at, index < 0 and index + size or index, 1):squeeze(at)
  end
  local place = index < 0 and tensor.extent(size, at) + index or ir.constant("int", {}, index)
  return ir.gather(self, at, ir.broadcast(place, leading_axes(self, at)))
end

---Joins tensors along a width.
---@param parts mf.Tensor[]
---@param axis? mf.Axis 0 unless given
---@return mf.Tensor
function views.concat(parts, axis)
  ---@cast axis -?
  return ir.concat(parts, position("concat", parts[1], axis))
end

---Joins tensors along a new axis.
---@param parts mf.Tensor[]
---@param axis? integer 0 unless given
---@return mf.Tensor
function views.stack(parts, axis)
  ---@cast axis -?
  local at, layers = position("stack", parts[1], axis, 1), {}
  for n, part in ipairs(parts) do
    layers[n] = part:unsqueeze(at)
  end
  return ir.concat(layers, at)
end

---result[i] = x[i + offset] along an axis, and 0 beyond the ends of each example.
---@param axis mf.Axis
---@param offset integer
---@return mf.Tensor
function Tensor:shift(axis, offset)
  return ir.shift(self, position("shift", self, axis), offset)
end

---Reverses an axis, within each example if it is ragged.
---@param axis mf.Axis
---@return mf.Tensor
function Tensor:flip(axis)
  local at = tensor.position_of_rows("flip", self, axis)
  return gather(self, at, tensor.extent(self:size(at), at + 1) - 1 - ir.iota(leading_axes(self, at + 1), at))
end

---x[B..., N, R...] and indices[B..., I...] give [B..., I..., R...], where N is `axis`.
---@param axis mf.Axis
---@param indices mf.Tensor
---@return mf.Tensor
function Tensor:gather(axis, indices)
  return gather(self, position("gather", self, axis), indices)
end

---A gather with the same indices[I...] for all of B.
---@param axis mf.Axis
---@param indices mf.Tensor
---@return mf.Tensor
function Tensor:index_select(axis, indices)
  local at = tensor.position_of_rows("index_select", self, axis)
  local own = indices.shape
  return gather(self, at, ir.broadcast(indices, table.move(own, 1, #own, at + 1, leading_axes(self, at))))
end

---x[B..., I..., R...] and indices[B..., I...] give [B..., size, R...], where I starts at `axis`.
---@param axis mf.Axis
---@param indices mf.Tensor
---@param size mf.Axis
---@return mf.Tensor
function Tensor:scatter_add(axis, indices, size)
  local at = position("scatter_add", self, axis)
  return scatter(ir.scatter_add, self, at, indices, size)
end

---As scatter_add, for one axis I, but a slot gets the largest of its values, or 0 if none is above -inf.
---@param axis mf.Axis
---@param indices mf.Tensor
---@param size mf.Axis
---@return mf.Tensor
function Tensor:scatter_max(axis, indices, size)
  local at = position("scatter_max", self, axis)
  local largest = scatter(ir.scatter_max, self, at, indices, size)
  return largest:masked_fill(largest:eq(-math.huge), 0)
end

local X, AXIS, INDICES = is.tensor "x", is.axis "axis|dim", is.tensor "indices|index"
local PARTS = is.list_of(is.tensor, "a list of tensors", 1)
local AXIS_OR_LIST = is.kind("an axis or a list of axes", function(value, what)
  return (type(value) == "table" and is.shape or is.axis).accept(value, what)
end, { refuses_false = true })
local LISTED = { X, AXIS_OR_LIST "axes?", rest = is.axis "each axis" }

signature.enforce(Tensor, {
  reshape = LISTED,
  permute = LISTED,
  expand = LISTED,
  flatten = { X, is.axis("first|start_dim?", 0), is.axis("last|end_dim?", -1) },
  unsqueeze = { X, AXIS },
  squeeze = { X, AXIS },
  transpose = { X, is.axis("first|dim0?", -2), is.axis("second|dim1?", -1) },
  slice = { X, AXIS, is.integer "first|start", is.integer "stop?", is.positive("step", 1) },
  chunk = { X, is.positive "parts|chunks", AXIS },
  split = { X, is.one_or_more(is.width, "a size or a list of sizes") "sizes|split_size", is.axis("axis|dim?", 0) },
  select = { X, AXIS, is.integer "position|index" },
  shift = { X, AXIS, is.integer "offset" },
  flip = { X, AXIS },
  gather = { X, AXIS, INDICES },
  index_select = { X, AXIS, INDICES },
  scatter_add = { X, AXIS, INDICES, is.axis "size" },
  scatter_max = { X, AXIS, INDICES, is.axis "size" },
})
signature.enforce(views, {
  concat = { PARTS "parts", is.axis("axis|dim?", 0) },
  stack = { PARTS "parts", is.axis("axis|dim?", 0) },
})

return views
