-- Gradients as tensors, which a loss may use.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local signature = require "moonfuse.signature"

---The gradient of a scalar with respect to a tensor that it was computed from, or to each of a list.
---@param y mf.Tensor
---@param xs mf.Tensor|mf.Tensor[]
---@return mf.Tensor ...
local function grad(y, xs)
  xs = type(xs) == "table" and xs or { xs }
  check.that(y:dim() == 0 and y.dtype == "float", "grad: y", "a float scalar, such as a sum", y)
  for _, x in ipairs(xs) do
    check.that(x.dtype == "float", "grad: each x", "floats", x)
  end
  local gradients = ir.gradients(y, xs)
  for n, x in ipairs(xs) do
    if not gradients[n] then
      check.fail("grad: no gradient flows from y back to %s", x.name or x)
    end
  end
  return table.unpack(gradients)
end

return signature.define(
  "grad",
  { is.tensor "y", is.one_or_more(is.tensor, "a tensor or a list of tensors") "xs" },
  grad
)
