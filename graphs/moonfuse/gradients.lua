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
  local training, inferring = ir.gradients(y, xs, false), ir.gradients(y, xs, true)
  for n, x in ipairs(xs) do
    if not (training[n] or inferring[n]) then
      check.fail("grad: no gradient flows from y back to %s", x.name or x)
    elseif training[n] ~= inferring[n] then
      local zeros = ir.constant("float", x.shape, 0)
      training[n] = ir.if_training(training[n] or zeros, inferring[n] or zeros)
    end
  end
  return table.unpack(training)
end

---Integers are left alone: they have no gradient, and attention must still see how a mask is made.
local function mark_floats(role, mark, block, ...)
  local values, has_floats = table.pack(...), false
  for n = 1, values.n do
    if tensor.is(values[n]) and values[n].dtype == "float" then
      values[n], has_floats = ir.if_training(mark(values[n], block), values[n]), true
    end
  end
  if not has_floats then
    check.fail("checkpoint: none of the body's %s is a tensor of floats; give them one by one, not in a table", role)
  end
  return table.unpack(values, 1, values.n)
end

---Gives body(...). Training keeps only the tensors among the arguments, and computes the rest again when it needs them.
---@param body function|mf.Layer
---@param ... any
---@return any ...
function gradients.checkpoint(body, ...)
  local block = ir.new_block()
  return mark_floats("results", ir.end_block, block, body(mark_floats("arguments", ir.pin, block, ...)))
end

local CALLABLE = is.such_that("a function or a layer", function(value)
  local metatable = type(value) == "table" and getmetatable(value)
  return type(value) == "function" or type(metatable) == "table" and metatable.__call
end, { has_fields = true })

signature.enforce(gradients, {
  grad = { is.tensor "y", is.one_or_more(is.tensor, "a tensor or a list of tensors") "xs" },
  checkpoint = { CALLABLE "body", rest = is.anything "each argument?" },
})

return gradients
