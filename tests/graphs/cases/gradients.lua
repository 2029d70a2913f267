-- Gradients at ties, kinks, zeros and repeats.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local t = require "harness"
local inf, nan = t.inf, t.nan

local function check_gradient(at, f, wanted)
  local x = t.parameter(at)
  t.backward(f(x))
  t.gradient(x, wanted)
end

local function only_at(size, place, value)
  return t.list(size, function(at)
    return at == place and value or 0
  end)
end

t.case("the winner of a max is not found by recomputing it", function()
  local x = t.parameter(t.list(17, function(at)
    return (at + 1) / 10
  end))
  t.expect(t.backward((0.3 * x + 0.1):tanh():max()), 0.5441272)
  t.gradient(x, only_at(17, 16, 0.2111777))
end)

t.case("the first of a tie wins", function()
  check_gradient({ 2, 5, 5, 1 }, mf.max, { 0, 1, 0, 0 })
  check_gradient({ 1, 3, 1 }, mf.min, { 1, 0, 0 })
  local sevens = t.list(40, 0)
  sevens[3 + 1], sevens[16 + 1], sevens[33 + 1] = 7, 7, 7
  check_gradient(sevens, mf.max, only_at(40, 3, 1))
  check_gradient({ { 1, 4 }, { 4, 4 } }, mf.max, { { 0, 1 }, { 0, 0 } })
  check_gradient({ { 1, 4 }, { 4, 4 } }, function(x)
    return x:max(0)
  end, { { 0, 1 }, { 1, 0 } })
end)

t.case("the gradient of a norm at 0 is 0", function()
  check_gradient({ 0, 0, 0 }, mf.norm, { 0, 0, 0 })
  check_gradient({ 3, 4 }, mf.norm, { 0.6, 0.8 })
  check_gradient({ 0, 4 }, mf.sqrt, { inf, 0.25 })
end)

t.case("where selects and does not multiply", function()
  local a, b = t.parameter { 1, nan }, t.parameter { inf, 2 }
  t.expect(t.backward(mf.where(t.indices { 1, 0 }, a, b)), { 1, 2 })
  t.gradient(a, { 1, 0 })
  t.gradient(b, { 0, 1 })
end)

t.case("the branch not taken passes on a NaN slope, as in PyTorch", function()
  local x, y = t.parameter { -1, 4 }, t.parameter { -1, 4 }
  t.expect(t.backward(mf.where(x:gt(0), x:sqrt(), x)), { -1, 2 })
  t.gradient(x, { nan, 0.25 })
  t.expect(t.backward(mf.where(y:gt(0), mf.where(y:gt(0), y, 1):sqrt(), y)), { -1, 2 })
  t.gradient(y, { 1, 0.25 })
end)

t.case("the gradient of a power holds at a base of 0", function()
  local x, y, b = t.parameter { 0, -3 }, t.parameter(0), t.parameter { 1, 1 }
  t.backward(x ^ 2)
  t.gradient(x, { 0, -6 })
  t.backward(y ^ 0)
  t.gradient(y, 0)
  t.backward(t.input { 0, 2 } ^ b)
  t.gradient(b, { 0, 1.386294 })
end)

t.case("kinks have PyTorch's slopes", function()
  check_gradient(0, mf.relu, 0)
  check_gradient(0, mf.abs, 0)
  check_gradient({ 0, 1, -1, 2 }, function(x)
    return x:clamp(0, 1)
  end, { 1, 1, 0, 0 })
  local a, b = t.parameter(2), t.parameter(2)
  t.backward(a:maximum(b))
  t.gradient(a, 0.5)
  t.gradient(b, 0.5)
end)

t.case("repeated indices add up", function()
  local rows = t.parameter { { 0 }, { 0 }, { 0 } }
  t.backward(rows:gather(0, t.indices { 1, 1, 2, 1 }) * t.input { { 1 }, { 2 }, { 4 }, { 8 } })
  t.gradient(rows, { 0, 11, 4 })
end)

t.case("the padding row does not learn, in a batch of any size", function()
  local few, many = nn.embedding("few", 2, 1, { padding_idx = 0 }), nn.embedding("many", 2, 1, { padding_idx = 0 })
  t.set(few.weight, { 5, 6 })
  t.expect(t.backward(few(t.indices { 0, 1, 0 })), { 5, 6, 5 })
  t.gradient(few.weight, { 0, 1 })
  t.backward(many(t.indices(t.list(1000, 0), { t.count(1000) })))
  t.gradient(many.weight, { 0, 0 })
end)

t.case("backward uses the forward dropout mask", function()
  local x = t.parameter(t.list(4096, 1))
  local output, gradient = t.output(t.backward(nn.dropout(x, 0.5))), "grad." .. x.name
  t.verify(function(run)
    local results, seen = run({})[1], {}
    for _, value in ipairs(results[output]) do
      seen[value] = true
      if value ~= 0 and value ~= 2 then
        return "an output is " .. value
      end
    end
    return not (seen[0] and seen[2]) and "the mask is constant"
      or t.compare("the gradient", results[gradient], results[output], 0)
  end)
end)

t.case("no gradient passes detach", function()
  check_gradient({ 3 }, function(x)
    return x * x:detach()
  end, { 3 })
end)

t.case("mf.grad tells tensors apart, follows one branch, and has slopes at the zeros of a product", function()
  local x = t.input { 0, 2, 3 }
  local totals, a, b = x:cumsum(0), mf.full({ 3 }, 0):clone(), mf.full({ 3 }, 0):clone()
  t.expect(mf.grad(totals:sum(), totals), { 1, 1, 1 })
  t.expect(mf.stack { mf.grad(((x + a) * 2 + (x + b) * 5):sum(), { a, b }) }, { 2, 2, 2, 5, 5, 5 })
  t.expect_inferred(mf.grad(mf.if_training((x - 1):sqrt(), x):sum(), x), { 1, 1, 1 })
  t.expect(mf.grad(mf.grad(x:prod(), x):select(0, 1), x), { 3, 0, 0 })
  local layer = nn.linear("checkpointed", 1, { init = 2, bias = false })
  t.expect(t.backward(mf.checkpoint(layer, x)), 10)
  t.gradient(layer.weight, { 0, 2, 3 })
end)

return t.model()
