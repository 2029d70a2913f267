-- Tensors as starting values.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local t = require "harness"

local function identity(size)
  return mf.iota(size):unsqueeze(-1):eq(mf.iota(size))
end

t.case("a parameter starts as a tensor, and then trains", function()
  local weight = mf.parameter("literal", { 2, 2 }, mf.tensor { { 1, 2 }, { 3, 4.5 } })
  t.backward(weight * identity(2))
  t.expect(weight, { 1, 2, 3, 4.5 })
  t.trajectory(weight, { { 0, 2, 3, 3.5 }, { -1, 2, 3, 2.5 } })
end)

t.case("a start may be computed by any operations, and is broadcast", function()
  local angle = mf.iota(3):unsqueeze(-1) * 100 ^ (-mf.iota(2) / 2)
  t.expect(mf.state("waves", { 3, 2 }, angle:sin()), { 0, 0, 0.841471, 0.09983342, 0.9092974, 0.1986693 })
  t.expect(mf.state("totals", { 2, 3 }, mf.tensor({ 3, 1, 2 }):sort():cumsum(0)), { 1, 3, 6, 1, 3, 6 })
  t.expect(mf.state("product", { 2 }, mf.full({ 2, 3 }, 2):matmul(mf.iota(3):float())), { 6, 6 })
  t.expect(mf.state("hidden", { 2 }, mf.iota(2):log()), { -t.inf, 0 })
  t.expect(mf.state("none", { 0 }, mf.tensor(1)):sum(), 0)
end)

t.case("a start may come from a checkpointed block", function()
  t.expect(mf.state("squares", { 3 }, mf.checkpoint(mf.square, mf.iota(3):float())), { 0, 1, 4 })
  local sums = mf.iota(3):scan(0, 1, function(step, old)
    return mf.checkpoint(mf.square, old) + step
  end)
  t.expect(mf.state("sums", { 3 }, sums), { 1, 2, 6 })
end)

t.case("layers take tensors as init and bias_init", function()
  local layer = nn.linear("same", 3, { init = identity(3), bias_init = mf.iota(3) * 10 })
  t.expect(layer(t.input { 1, 2, 3 }), { 1, 12, 23 })
  t.expect(nn.embedding("rows", 3, 2, { init = mf.tensor { 5, 6 }, padding_idx = 1 }).weight, { 5, 6, 0, 0, 5, 6 })
end)

return t.model()
