-- Windows along widths, convolutions, grouped products, and scatters that threads share by rows.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local t = require "harness"

t.case("a window takes a stride, a dilation and its own padding", function()
  local x = t.parameter { 1, 2, 3, 4, 5 }
  t.expect(x:window(0, 3), { 0, 1, 2, 1, 2, 3, 2, 3, 4, 3, 4, 5, 4, 5, 0 })
  t.expect(t.backward(x:window(0, 2, { stride = 2, dilation = 2, before = 0, after = 0 })), { 1, 3, 3, 5 })
  t.gradient(x, { 1, 0, 2, 0, 1 })
  t.expect(x:window(0, 2, { stride = 3, before = 1, place = 0 }), { 0, 3, 1, 4 })
  t.expect(t.indices({ 1, 2, 3 }):pad({ 1, -1 }, { value = 9 }), { 9, 1, 2 })
  t.expect(x:pad({ -1, 2 }, { mode = "circular" }), { 2, 3, 4, 5, 2, 3 })
  t.expect(mf.full({ 0 }, 1):pad { 1, 1 }, { 0, 0 })
end)

-- Small whole numbers, so that every order of the sums gives the same result.
local function pattern(size, period)
  return t.list(size, function(at)
    return at * at % period - 2
  end)
end

local function convolve_by_loops(form, x, weight, gradient)
  local side, inputs, outputs, stride = form.side, form.inputs, form.outputs, form.stride
  local count = math.ceil(side / stride)
  local y, of_x, of_weight = t.list(#gradient, 0), t.list(#x, 0), t.list(#weight, 0)
  for place = 0, count * count - 1 do
    for tap = 0, 8 do
      local row = math.floor(place / count) * stride + math.floor(tap / 3) - 1
      local column = place % count * stride + tap % 3 - 1
      for pair = 0, math.min(row, column) >= 0 and math.max(row, column) < side and inputs * outputs - 1 or -1 do
        local from, by = (row * side + column) * inputs + pair % inputs + 1, pair * 9 + tap + 1
        local to = place * outputs + math.floor(pair / inputs) + 1
        y[to] = y[to] + x[from] * weight[by]
        of_x[from], of_weight[by] = of_x[from] + gradient[to] * weight[by], of_weight[by] + gradient[to] * x[from]
      end
    end
  end
  return y, of_x, of_weight
end

local function expect_convolution(name, form)
  local pixels, count = form.side * form.side, math.ceil(form.side / form.stride)
  local values, weights = pattern(pixels * form.inputs, 7), pattern(form.outputs * form.inputs * 9, 5)
  local gradient = pattern(count * count * form.outputs, 11)
  local x, flat = t.packed(values, { t.count(1), form.side, form.side, form.inputs })
  local layer = nn.conv2d(name, form.outputs, 3, { stride = form.stride, padding = 1, bias = false })
  local y = layer(x)
  t.set(layer.weight, weights)
  t.backward(y * t.input(gradient, y.shape))
  local wanted, of_x, of_weight = convolve_by_loops(form, values, weights, gradient)
  t.expect(y, wanted)
  t.gradient(flat, of_x)
  t.gradient(layer.weight, of_weight)
end

t.case("a convolution reads its patches across blocks of rows, of columns and of the depth", function()
  expect_convolution("tall", { side = 35, inputs = 2, outputs = 3, stride = 1 })
  expect_convolution("deep", { side = 3, inputs = 120, outputs = 70, stride = 2 })
end)

t.case("max pooling sees no padding, and a batch norm keeps its statistics", function()
  t.expect(
    nn.max_pool1d(t.input { { -3 }, { -1 }, { -2 }, { -4 } }, 3, { stride = 1, padding = 1 }),
    { -1, -1, -1, -2 }
  )
  local norm = nn.batch_norm("norm", { momentum = 0.5, eps = 0 })
  local y = norm(t.input { { 1 }, { 5 } })
  t.expect(y, { -1, 1 })
  t.expect_inferred(y, { 1, 5 })
  t.trajectory({ name = "norm.running_mean" }, { 1.5, 2.25 })
  t.trajectory({ name = "norm.running_var" }, { 4.5, 6.25 })
end)

t.case("rolling and running sums stay within each example, and integers stay exact", function()
  local batch = t.count(3)
  local tokens = t.ragged(batch, { 3, 0, 2 })
  local x = t.input({ 1, 2, 3, 4, 5 }, { batch, tokens })
  t.expect(x:roll(4, tokens), { 3, 1, 2, 4, 5 })
  t.expect(x:cumsum(tokens), { 1, 3, 6, 4, 9 })
  local totals = mf.tensor({ 2000000001, 65535, -2000000000, -70000 }):cumsum(0)
  t.expect(totals - mf.tensor { 2000000001, 2000065536, 65536, -4464 }, { 0, 0, 0, 0 })
  t.expect(t.input({ 0.5, 1.5, -2.5, 0.49999997, 8388609, -t.inf }):round(), { 0, 2, -2, 0, 8388609, -t.inf })
end)

t.case("threads share a large scatter by the rows of its result", function()
  local nodes, edges = t.count(7), t.count(3000)
  local x = t.parameter(t.list(8, 1))
  local to = t.list(3000, function(at)
    return at * at % 7
  end)
  local terms = (t.input(t.list(3000, 1), { edges, 1 }) + mf.iota(edges):unsqueeze(-1) % 2) * x
  local sums, largest = t.list(7, 0), t.list(7, 0)
  for at, node in ipairs(to) do
    sums[node + 1], largest[node + 1] = sums[node + 1] + 2 - at % 2, 2
  end
  local indices = t.indices(to, { edges })
  t.input(t.list(7, 0), { nodes })
  t.expect(t.backward(terms:scatter_add(0, indices, nodes)):select(1, 7), sums)
  t.expect((terms * 1.5):scatter_max(0, indices, nodes):select(1, 0) / 1.5, largest)
end)

t.case("a group may have no rows, or more than one list holds", function()
  local rows, picks = t.count(2100), t.list(2100, function(at)
    return at % 50 == 0 and 8 or 1
  end)
  local matrices = t.parameter(t.list(9, function(group)
    return t.list(8, t.list(9, group))
  end))
  local x, of_x = t.packed(t.list(2100 * 8, 1), { rows, 8 })
  local y = t.backward(mf.einsum("nd,ndf->nf", x, matrices:gather(0, t.indices(picks, { rows }))))
  t.expect(
    y:select(1, 8),
    t.list(2100, function(at)
      return 8 * picks[at + 1]
    end)
  )
  t.gradient(
    of_x,
    t.list(2100, function(at)
      return t.list(8, 9 * picks[at + 1])
    end)
  )
  t.gradient(
    matrices,
    t.list(9, function(group)
      return t.list(72, group == 1 and 2058 or group == 8 and 42 or 0)
    end)
  )
end)

return t.model()
