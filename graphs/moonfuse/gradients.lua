-- Gradients as tensors, and blocks that the backward pass computes again.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

local gradients = {}

---The gradient of a scalar with respect to a tensor that it was computed from, or to each of a list.
---@param y mf.Tensor
---@param xs mf.Tensor|mf.Tensor[]
---@return mf.Tensor ...
function gradients.grad(y, xs)
  xs = type(xs) == "table" and xs or { xs }
  check.that(y:dim() == 0 and y.dtype == "float", "grad: y", "a float scalar, such as a sum", y)
  for _, x in ipairs(xs) do
    check.that(x.dtype == "float", "grad: each x", "floats", x)
  end
  local found = ir.gradients(y, xs)
  for n, x in ipairs(xs) do
    if not found[n] then
      check.fail("grad: no gradient flows from y back to %s", x.name or x)
    end
  end
  return table.unpack(found)
end

local function mark_tensors(mark, block, ...)
  local values = table.pack(...)
  for n = 1, values.n do
    values[n] = tensor.is(values[n]) and ir.if_training(mark(values[n], block), values[n]) or values[n]
  end
  return table.unpack(values, 1, values.n)
end

---Gives body(...). Training keeps only the tensors among the arguments, and computes the rest again when it needs them.
---@param body function
---@param ... any
---@return any ...
function gradients.checkpoint(body, ...)
  local block = ir.new_block()
  return mark_tensors(ir.end_block, block, body(mark_tensors(ir.pin, block, ...)))
end

signature.enforce(gradients, {
  grad = { is.tensor "y", is.one_or_more(is.tensor, "a tensor or a list of tensors") "xs" },
  checkpoint = { is.callback "body", rest = is.anything "each argument?" },
})

return gradients
