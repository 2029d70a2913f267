-- Sorting, and picking the largest. The primitive orders the last axis, so any other is swapped with that.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---@class mf.Tensor
local Tensor = tensor.methods

---The first `k` elements in order, or all of them, and their positions.
---@return mf.Tensor
---@return mf.Tensor
local function put_in_order(what, x, axis, k, descending)
  local at = tensor.position_of_rows(what, x, axis)
  local size = x:size(at)
  if k and type(size) == "number" and k > size then
    check.fail("%s: k is %d, but axis %d of %s has only %d", what, k, at, x, size)
  end
  local rows = x:transpose(at, -1)
  local order = ir.argsort(rows, k or size, descending)
  return rows:gather(-1, order):transpose(at, -1), order:transpose(at, -1)
end

---The elements in order along an axis, and the positions that they came from. Equal ones keep their order, and NaN
---counts as the largest.
---@param axis? mf.Axis the last unless given
---@param descending? boolean
---@return mf.Tensor values
---@return mf.Tensor indices
function Tensor:sort(axis, descending)
  return put_in_order("sort", self, axis, nil, descending)
end

---The positions that `sort` gives.
---@param axis? mf.Axis the last unless given
---@param descending? boolean
---@return mf.Tensor
function Tensor:argsort(axis, descending)
  local _, indices = put_in_order("argsort", self, axis, nil, descending)
  return indices
end

---The `k` largest elements along an axis, or the smallest, in order, and their positions.
---@param k integer
---@param axis? mf.Axis the last unless given
---@param largest? boolean true unless given
---@return mf.Tensor values
---@return mf.Tensor indices
function Tensor:topk(k, axis, largest)
  return put_in_order("topk", self, axis, k, largest)
end

local X, AXIS, DESCENDING = is.tensor "x", is.axis("axis|dim?", -1), is.boolean("descending", false)

signature.enforce(Tensor, {
  sort = { X, AXIS, DESCENDING },
  argsort = { X, AXIS, DESCENDING },
  topk = { X, is.width "k", AXIS, is.boolean("largest", true) },
})
