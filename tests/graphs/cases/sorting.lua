-- sort, argsort and topk, at sizes that reach each method of both targets.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local t = require "harness"

local inf, nan = t.inf, t.nan

-- The positions from 0 of the first k keys in order, none of which is NaN.
local function ordered(keys, k, descending)
  local positions = t.list(#keys, function(at)
    return at
  end)
  table.sort(positions, function(a, b)
    local first, second = keys[a + 1], keys[b + 1]
    if first == second then
      return a < b
    end
    return (first > second) == descending
  end)
  return table.move(positions, 1, k, 1, {})
end

local function draws(length, distinct)
  return t.list(length, function()
    return math.random(distinct) - math.floor(distinct / 2)
  end)
end

t.case("ties keep their order, the zeros are equal, and NaN is the largest", function()
  local x = t.input { 1, nan, -0.0, inf, 0, -nan, -inf, 1, -0.0 }
  t.expect(x:argsort(), { 6, 2, 4, 8, 0, 7, 3, 1, 5 })
  t.expect(x:argsort { descending = true }, { 1, 5, 3, 0, 7, 2, 4, 8, 6 })
  t.expect((x:sort()), { -inf, 0, 0, 0, 1, 1, inf, nan, nan })
  t.expect(select(2, x:topk(7)), { 1, 5, 3, 0, 7, 2, 4 })
  t.expect(select(2, x:topk(4, 0, false)), { 6, 2, 4, 8 })
end)

t.case("integers are compared in all their bits", function()
  local x = t.indices { 2147483647, -2147483648, 16777217, 16777216, -2147483648, 2147483647, -1, 0, 5 }
  t.expect(x:argsort(), { 1, 4, 6, 7, 8, 3, 2, 0, 5 })
  t.expect(select(2, x:topk(8)), { 0, 5, 2, 3, 8, 7, 6, 1 })
  t.expect(select(2, x:topk(8, -1, false)), { 1, 4, 6, 7, 8, 3, 2, 0 })
  t.expect(t.shape(x:topk(3), "i32[3]") - 16777216, { 2130706431, 2130706431, 1 }, 128)
end)

t.case("gradients go back to the positions that were picked, along any axis", function()
  local x = t.parameter { { 3, 1 }, { 5, 0 }, { 3, 2 } }
  local values, indices = x:topk { k = 2, dim = 0 }
  t.expect(values, { { 5, 2 }, { 3, 1 } })
  t.expect(indices, { { 1, 2 }, { 0, 0 } })
  t.backward(values * t.input { { 1, 2 }, { 3, 4 } } + x:sort(1):slice(0, 0, 2) * 10)
  t.gradient(x, { { 13, 14 }, { 11, 10 }, { 0, 2 } })
end)

t.case("nothing, and one element, are in order", function()
  local x = t.input { { 4 }, { 2 } }
  t.expect(x:argsort(), { 0, 0 })
  t.expect((x:topk(1)), { 4, 2 })
  t.expect(t.shape(x:topk(0, 0), "f32[0, 1]"):sum(), 0)
  t.expect(t.shape(x:slice(1, 0, 0):sort(), "f32[2, 0]"):sum(), 0)
end)

t.case("each example is sorted by itself", function()
  local batch = t.count(3)
  local x, flat = t.packed({ 2, 0, 1, 5, 3, 4, 9, 8 }, { batch, t.ragged(batch, { 3, 0, 1 }), 2 })
  local values, indices = x:sort(1, true)
  t.expect(values, { 3, 5, 2, 4, 1, 0, 9, 8 })
  t.expect(indices, { 2, 1, 0, 2, 1, 0, 0, 0 })
  t.backward(values * mf.iota(x:size(1)):unsqueeze(-1))
  t.gradient(flat, { 1, 2, 2, 0, 0, 1, 0, 0 })
  t.expect((t.input({ 1, 7, 3, 6, 5 }, { batch, t.ragged(batch, { 2, 2, 1 }) }):topk(1)), { 7, 6, 5 })
  t.expect(select(2, t.input({ 1, 7, 3 }, { batch }):topk(2)), { 1, 2 })
end)

t.case("rows of every length, with and without ties", function()
  math.randomseed(1)
  local lengths, keys, rising, falling = { 0, 1, 2, 15, 16, 17, 33, 64, 65, 129, 700, 3 }, {}, {}, {}
  for at, length in ipairs(lengths) do
    keys[at] = draws(length, at % 2 == 0 and 5 or 10000)
    rising[at], falling[at] = ordered(keys[at], length, false), ordered(keys[at], length, true)
  end
  local batch = t.count(#lengths)
  local shape = { batch, t.ragged(batch, lengths) }
  t.expect(t.input(keys, shape):argsort(), rising)
  t.expect(t.indices(keys, shape):argsort(-1, true), falling)
end)

t.case("the first few, or many, of short and long rows", function()
  math.randomseed(2)
  local sizes = { { 16, 2 }, { 37, 8 }, { 37, 20 }, { 600, 3 }, { 1500, 50 }, { 1500, 1499 }, { 1100, 1100 } }
  for _, size in ipairs(sizes) do
    local length, k = size[1], size[2]
    local keys = { draws(length, 7), draws(length, 100000), t.list(length, math.floor) }
    local wanted = t.list(#keys, function(row)
      return ordered(keys[row + 1], k, true)
    end)
    t.expect(select(2, t.input(keys):topk(k)), wanted)
    t.expect(select(2, (-t.input(keys[1])):topk(k, 0, false)), wanted[1])
  end
end)

t.case("a sort shares a kernel with the work on its rows", function()
  local rows = { { 1, 4, 2 }, { 9, 3, 5 }, { 0, 0, 7 }, { 6, 8, 8 } }
  local best = (t.input(rows) * 2):topk(2)
  t.expect(best - best:mean(-1, true), { { 2, -2 }, { 4, -4 }, { 7, -7 }, { 0, 0 } })
end)

t.case("a scan may sort its state", function()
  local batch = t.count(2)
  local x, flat = t.packed({ 3, 1, 4, 1, 5, 9, 2, 6, 8, 7 }, { batch, t.ragged(batch, { 4, 1 }), 2 })
  local best = x:scan(1, mf.full({ 2 }, 0), function(new, old)
    return (mf.concat({ old, new }, -1):topk(2))
  end)
  t.expect(t.backward(best), { 3, 1, 4, 3, 9, 5, 9, 6, 8, 7 })
  t.gradient(flat, { 2, 1, 1, 0, 1, 2, 0, 1, 1, 1 })
end)

t.case("attention may see only its best keys", function()
  local queries, keys = t.input { { 1 }, { -1 } }, t.input { { 0 }, { 2 }, { 1 } }
  local scores = queries:matmul(keys:transpose())
  local mask = scores:ge((scores:topk(1)))
  t.expect(nn.attention(queries, keys, t.input { { 10 }, { 20 }, { 30 } }, { mask = mask }), { 20, 10 })
end)

return t.model()
