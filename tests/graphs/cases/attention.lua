-- Attention, and the rewrite that moves a linear map before a gather.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local t = require "harness"

local ln = math.log
local either, both = getmetatable(mf.iota(1)).__bor, getmetatable(mf.iota(1)).__band -- StyLua cannot read | and &

t.case("a query sees the keys of its own example, and gives zeros if there are none", function()
  local batch = t.count(3)
  local asking, asked = t.ragged(batch, { 2, 1, 1 }), t.ragged(batch, { 2, 0, 1 })
  local queries = t.input({ 1, 0, 1, 1 }, { batch, asking, 1 })
  local keys, of_keys = t.packed({ 0, ln(3), 50 }, { batch, asked, 1 })
  local values, of_values = t.packed({ 4, 8, 100 }, { batch, asked, 1 })
  t.expect(t.backward(nn.attention(queries, keys, values)), { 7, 6, 0, 100 })
  t.gradient(of_values, { 0.75, 1.25, 1 })
  t.gradient(of_keys, { -0.75, 0.75, 0 }, 1e-5)
end)

t.case("scores are scaled by the width, then biased and masked", function()
  local queries, values = t.input(t.list(2, t.list(4, 1))), t.parameter { { 4 }, { 8 } }
  local keys = t.input { t.list(4, 0), t.list(4, ln(3) / 2) }
  t.expect(nn.attention(queries, keys, values), { 7, 7 })
  t.expect(nn.attention(queries, keys, values, { scale = 1 }), { 7.6, 7.6 })
  t.expect(nn.attention(queries, keys, values, { causal = true }), { 4, 7 })
  local bias = t.parameter { ln(3), 0 }
  t.expect(t.backward(nn.attention(queries, keys, values:detach(), { bias = bias })), { 6, 6 })
  t.gradient(bias, { -2, 2 })
  local mask = t.indices { { 0, 0 }, { 0, 1 } }
  t.expect(t.backward(nn.attention(queries, keys, values, { mask = mask })), { 0, 8 })
  t.gradient(values, { 0, 1 })
end)

t.case("huge scores in a late block of keys do not overflow", function()
  local keys = t.list(250, function(at)
    return { at == 240 and 1e4 or at == 3 and -1e4 or 0 }
  end)
  local values = t.list(250, function(at)
    return t.list(130, at)
  end)
  local queries = t.list(37, function(at)
    return { at % 3 - 1 }
  end)
  local attended = nn.attention(t.input(queries), t.input(keys), t.input(values))
  t.expect(
    attended,
    t.list(37, function(at)
      return t.list(130, ({ 3, 124.5, 240 })[at % 3 + 1])
    end),
    1e-3
  )
end)

-- With equal scores, a query gives the mean of the positions that it sees.
local function expect_visible(size, settings_for, sees)
  local row, key = mf.iota(size):unsqueeze(-1), mf.iota(size)
  local values = t.parameter(t.list(size, function(at)
    return { at }
  end))
  local means, shares = t.list(size, 0), t.list(size, 0)
  for query = 0, size - 1 do
    local seen = {}
    for at = 0, size - 1 do
      seen[#seen + 1] = sees(query, at) and at or nil
    end
    for _, at in ipairs(seen) do
      means[query + 1], shares[at + 1] = means[query + 1] + at / #seen, shares[at + 1] + 1 / #seen
    end
  end
  local zeros = t.input(t.list(size, { 0 }))
  t.expect(t.backward(nn.attention(zeros, zeros, values, settings_for(row, key))), means, 1e-3)
  t.gradient(values, shares, 1e-4)
end

t.case("skipping hidden tiles loses no key at the edge of a window", function()
  expect_visible(230, function(row, key)
    return { causal = true, mask = (row - key):lt(33) }
  end, function(row, key)
    return key <= row and row - key < 33
  end)
  expect_visible(230, function(row, key)
    return { bias = mf.where(either((key - row):abs():gt(64), (row + key):ge(300)), -t.inf, 0.0) }
  end, function(row, key)
    return math.abs(key - row) <= 64 and row + key < 300
  end)
end)

t.case("a band may be cut from a matrix of ones", function()
  expect_visible(230, function(row, key)
    return { mask = mf.full((row - key).shape, 1):tril(2):triu(-40):ne(0) }
  end, function(row, key)
    return key <= row + 2 and row - key <= 40
  end)
  expect_visible(130, function(row, key)
    return { mask = mf.full((row - key).shape, 1):tril(9):triu(1):eq(0) }
  end, function(row, key)
    return key <= row or key > row + 9
  end)
end)

t.case("a key that only one of two masks hides is seen, and a length from the batch bounds the keys", function()
  expect_visible(130, function(row, key)
    return { mask = both(either(key:gt(row + 40), key:lt(2)), key:lt(t.indices(97))) }
  end, function(row, key)
    return (key > row + 40 or key < 2) and key < 97
  end)
end)

t.case("heads that share their keys add up the keys' gradients", function()
  local keys = t.parameter { { { 0 }, { ln(3) } } }
  local attended = nn.attention(t.input { { { 1 } }, { { -1 } } }, keys, t.input { { { 4 }, { 12 } } })
  t.expect(t.backward(attended * t.input { { { 2 } }, { { 1 } } }), { 20, 6 })
  t.gradient(keys, { -1.5, 1.5 }, 1e-5)
end)

t.case("dropout falls on the weights, and the gradient has the same mask", function()
  local values = t.parameter(t.list(400, { 1 }))
  local attended = nn.attention(t.input(t.list(40, { 0 })), t.input(t.list(400, { 0 })), values, { dropout = 0.5 })
  t.expect(t.backward(attended):mean(), 1, 0.03)
  t.expect(attended:std(), 0.05, 0.02)
  t.expect_inferred(attended, t.list(40, 1), 1e-5)
  local total = t.output(attended:sum())
  t.verify(function(run)
    local results, sum = run({})[1], 0
    for _, part in ipairs(results["grad." .. values.name]) do
      sum = sum + part
    end
    return t.compare("the sum of the gradient", { sum }, results[total], 1e-3)
  end)
end)

t.case("a bilinear form of repeated rows has PyTorch's layout", function()
  local rows = t.count(300)
  local picks = t.list(300, function(at)
    return at % 2
  end)
  local vectors = t.parameter { { 1, 2 }, { 3, 4 } }
  local picked = mf.concat({ vectors:gather(0, t.indices(picks, { rows })), t.input(picks, { rows, 1 }) }, -1)
  local form = nn.bilinear("form", 1, { bias_init = 0.5 })
  local result = form(picked, t.input(t.list(300, { 1, 10 }), { rows, 2 }))
  t.set(t.shape(form.weight, "f32[1, 3, 2]"), { { 1, 0 }, { 0, 1 }, { 100, 0 } })
  t.expect(
    t.backward(result),
    t.list(300, function(at)
      return at % 2 == 0 and 21.5 or 143.5
    end)
  )
  t.gradient(vectors, { { 150, 1500 }, { 150, 1500 } })
end)

return t.model()
