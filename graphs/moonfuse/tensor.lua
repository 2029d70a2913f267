-- The Tensor class, and how axes are named. Its methods are added by maps, views, reductions, products and scan.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local signature = require "moonfuse.signature"

---An axis whose size is known only at run time.
---@class mf.Count
---@field name string
---@field parent mf.Count? the count that a ragged one has a size for each row of

---A width or a count. Where an axis of a tensor is meant: its position from 0, or from -1 at the end, or its count.
---@alias mf.Axis integer|mf.Count
---@alias mf.Shape mf.Axis[]
---@alias mf.Operand mf.Tensor|number

---@class mf.Tensor
---@field shape mf.Shape
---@field dtype "float"|"int"
---@field name string?
---@operator add(mf.Operand): mf.Tensor
---@operator sub(mf.Operand): mf.Tensor
---@operator mul(mf.Operand): mf.Tensor
---@operator div(mf.Operand): mf.Tensor
---@operator idiv(mf.Operand): mf.Tensor
---@operator mod(mf.Operand): mf.Tensor
---@operator pow(mf.Operand): mf.Tensor
---@operator band(mf.Operand): mf.Tensor
---@operator bor(mf.Operand): mf.Tensor
---@operator bxor(mf.Operand): mf.Tensor
---@operator shl(mf.Operand): mf.Tensor
---@operator shr(mf.Operand): mf.Tensor
---@operator unm: mf.Tensor
---@operator bnot: mf.Tensor
local Tensor = {}

local tensor = { methods = Tensor }

local FIELDS = { shape = ir.shape, dtype = ir.dtype, name = ir.name }

function ir.tensor_metatable.__index(x, key)
  if FIELDS[key] then
    return FIELDS[key](x)
  elseif not Tensor[key] and type(key) ~= "string" then
    check.fail "a tensor cannot be indexed with []; use select, slice or gather"
  end
  return Tensor[key] or check.fail("a tensor has no method %s", check.show(key))
end

function ir.tensor_metatable.__newindex()
  check.fail "a tensor cannot be changed; make a new one with where or scatter_add"
end

---@param value any
---@return boolean
function tensor.is(value)
  return type(value) == "userdata" and getmetatable(value) == ir.tensor_metatable
end

---@param value any
---@return boolean
function tensor.is_count(value)
  return type(value) == "userdata" and not tensor.is(value)
end

---@param what string
---@param value any
---@return mf.Tensor
function tensor.check(what, value)
  if tensor.is(value) then
    return value
  elseif type(value) == "boolean" then
    check.fail("%s must be a tensor, not %s; to compare tensors use :eq and :ne, not == and ~=", what, value)
  end
  check.that(false, what, "a tensor", value)
  return value
end

---The position, from 0, of one of x's axes.
---@param what string
---@param x mf.Tensor
---@param axis mf.Axis
---@param extra? integer how many positions past the last are allowed
---@return integer
function tensor.position(what, x, axis, extra)
  local shape, found = ir.shape(x), nil
  if type(axis) ~= "number" then
    for at, candidate in ipairs(shape) do
      if candidate == axis and found then
        check.fail("%s: %s has the axis %s twice; give its position", what, x, axis)
      end
      found = candidate == axis and at - 1 or found
    end
  else
    local rank = #shape + (extra or 0)
    found = axis >= -rank and axis < rank and math.tointeger(axis % rank) or nil
  end
  return found or check.fail("%s: %s has no axis %s", what, x, axis) --[[@as integer]]
end

---The same, for an axis whose rows are to meet or change places, which a ragged axis's parent cannot.
---@param what string
---@param x mf.Tensor
---@param axis mf.Axis
---@return integer
function tensor.position_of_rows(what, x, axis)
  local at = tensor.position(what, x, axis)
  for _, other in ipairs(at == 0 and ir.shape(x) or {}) do
    if type(other) ~= "number" and other.parent then
      check.fail("%s: it cannot go along axis 0 of %s, whose examples have different lengths", what, x)
    end
  end
  return at
end

---The size of an axis as a number, or as a tensor that broadcasts against a rank whose first axis is its parent.
---@param axis mf.Axis
---@param rank integer
---@return mf.Operand
function tensor.extent(axis, rank)
  if type(axis) == "number" then
    return axis
  elseif not axis.parent then
    return ir.size_of(axis)
  end
  local shape = { axis.parent } ---@type mf.Shape
  for at = 2, rank do
    shape[at] = 1
  end
  return ir.reshape(ir.size_of(axis), shape)
end

---The width or count at an axis.
---@param axis mf.Axis
---@return mf.Axis
function Tensor:size(axis)
  return self.shape[tensor.position("size", self, axis) + 1]
end

---The number of axes.
---@return integer
function Tensor:dim()
  return #self.shape
end

---Names the tensor in messages, in generated code and for `run --dump`.
---@param name string
---@return mf.Tensor
function Tensor:named(name)
  ir.set_name(self, name)
  return self
end

---The same values, through which no gradient flows.
---@return mf.Tensor
function Tensor:detach()
  return ir.stop_gradient(self)
end

---The same values in a tensor of its own, for mf.grad to tell from any equal one.
---@return mf.Tensor
function Tensor:clone()
  return ir.clone(self)
end

signature.enforce(Tensor, {
  clone = { is.tensor "x" },
  size = { is.tensor "x", is.axis "axis|dim" },
  dim = { is.tensor "x" },
  named = { is.tensor "x", is.string "name" },
  detach = { is.tensor "x" },
})

return tensor
