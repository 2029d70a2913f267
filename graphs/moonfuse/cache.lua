-- Caches: tables whose rows last from one call of a model to the next, such as a decoder's keys and values.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

local PREFIX = "moonfuse.cache." -- of the outputs that the runtime puts in place: see MF_CACHE_PREFIX

---@class mf.Tensor
local Tensor = tensor.methods

---@type table<mf.Tensor, { name: string, is_written?: boolean }>
local declared = {}

---Zeros at first. Its first axis is its capacity, and only the rows that are used take up memory.
---@param name string
---@param shape mf.Shape of widths
---@return mf.Tensor
local function declare(name, shape)
  check.that(shape[1] ~= nil and shape[1] ~= 0, "cache: the shape", "a capacity, and then a row's axes", shape)
  local rows = ir.declare("cache", name, "float", shape)
  declared[rows] = { name = name }
  return rows
end

---@param target mf.Tensor
---@param rows mf.Tensor
---@param values mf.Tensor
---@return boolean
local function has_a_row_for_each(target, rows, values)
  local wanted, shape = table.move(target.shape, 2, target:dim(), rows:dim() + 1, rows.shape), values.shape
  for at, axis in ipairs(wanted) do
    if shape[at] ~= axis then
      return false
    end
  end
  return #shape == #wanted
end

---Replaces the rows[I...] of a cache with values[I..., R...], once the call has ended. Training writes nothing.
---@param rows mf.Tensor
---@param values mf.Tensor
function Tensor:write_rows(rows, values)
  check.that(declared[self] ~= nil, "write_rows: the tensor", "a cache", self)
  check.that(rows.dtype == "int", "write_rows: the rows", "integers", rows)
  local own = declared[self]
  if own.is_written then
    check.fail('write_rows: "%s" is written already', own.name)
  elseif not has_a_row_for_each(self, rows, values) then
    check.fail("write_rows: the values are %s, and must have a row of %s for each of %s", values, self, rows)
  end
  own.is_written = true
  ir.add_output(PREFIX .. own.name .. ".rows", rows)
  ir.add_output(PREFIX .. own.name .. ".values", values)
end

signature.enforce(Tensor, { write_rows = { is.tensor "x", is.tensor "rows", is.floats "values" } })

return signature.define("cache", { is.string "name", is.shape "shape" }, declare)
