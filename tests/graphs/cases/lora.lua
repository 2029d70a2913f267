-- nn.lora.
local leaves = require "moonfuse.leaves"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local t = require "harness"

-- The parameters that train and whose names start so: by name, and as one string.
local function trained_in(prefix)
  local found, names = {}, {}
  for _, parameter in ipairs(leaves.parameters()) do
    if parameter.name:find(prefix, 1, true) == 1 then
      found[parameter.name], names[#names + 1] = parameter, parameter.name
    end
  end
  return found, table.concat(names, " ")
end

t.case("an adapter adds alpha / rank times B A x, and is shared as its layer is", function()
  local base = nn.linear("base", 2, { init = mf.tensor { { 1, 0 }, { 0, 1 } }, bias_init = 1 })
  local adapted, x = nn.lora(base, { rank = 2, alpha = 6 }), t.input { 1, 2 }
  t.expect(t.backward(adapted(x)), { 65, 129 })
  t.expect(adapted(-x), { -63, -127 })
  t.expect(base(x), { 2, 3 })
  local trained = trained_in "base."
  t.set(trained["base.lora_A.weight"], { { 1, 10 }, { 0, 0 } })
  t.set(trained["base.lora_B.weight"], { { 1, 0 }, { 2, 0 } })
  t.gradient(trained["base.lora_A.weight"], { { 9, 18 }, { 0, 0 } })
  t.gradient(trained["base.lora_B.weight"], { { 63, 0 }, { 63, 0 } })
end)

t.case("only the targets are adapted, they start unchanged, and only their adapters train", function()
  local early = nn.embedding("block.early", 2, 4, { init = 1 })
  assert(not leaves.is_frozen(early.weight))
  local function block(ids, scale)
    local shifted = early(ids) + mf.parameter("block.shift", { 4 }, 1)
    local key = nn.linear("block.key", 4, { init = 1, bias = false })(shifted)
    return nn.linear("block.query", 1, { init = 1, bias_init = 0 })(key) * scale, key
  end
  local query, key = nn.lora(block, { targets = "*.query", rank = 500 })(t.indices { 0, 1 }, 2)
  t.expect(query, { 64, 64 })
  t.expect(key:sum(), 64)
  nn.linear("block.after", 1, { bias = false })(query)
  local trained, names = trained_in "block."
  assert(names == "block.query.lora_A.weight block.query.lora_B.weight block.after.weight", names)
  t.expect(t.shape(trained["block.query.lora_A.weight"], "f32[500, 4]"):abs():max(), 0.5, 0.01)
end)

t.case("dropout reaches the adapter alone, and only in training", function()
  local base = nn.linear("dropped", 1, { init = 1, bias = false })
  local y = nn.lora(base, { r = 1, lora_alpha = 1, lora_dropout = 1 })(t.input { 2 })
  local trained = trained_in "dropped."
  t.set(trained["dropped.lora_A.weight"], { 3 })
  t.set(trained["dropped.lora_B.weight"], { 5 })
  t.expect(y, 2)
  t.expect_inferred(y, 32)
end)

t.case("a block inside another keeps its adapters", function()
  local inner = nn.lora(nn.linear("nested.inner", 1, { init = 1, bias = false }), { rank = 1, alpha = 1 })
  local outer = nn.lora(function(x)
    return nn.linear("nested.outer", 1, { init = 3, bias = false })(inner(x))
  end, { target_modules = { "outer" } })
  t.expect(t.backward(outer(t.input { 2 })), 6)
  local trained, names = trained_in "nested."
  assert(
    names:gsub("nested%.", ""):gsub("%.weight", "") == "inner.lora_A inner.lora_B outer.lora_A outer.lora_B",
    names
  )
  t.set(trained["nested.inner.lora_A.weight"], { 5 })
  t.gradient(trained["nested.inner.lora_B.weight"], { 30 })
end)

t.case("the parameters that a tied weight is computed from are frozen too", function()
  local tied, x = nn.linear("tied", 2), nn.linear("tied.before", 2, { bias = false })(t.input { 1, 2 })
  tied.weight = mf.parameter("tied.direction", { 2, 2 }):normalize(-1) * mf.parameter("tied.gain", { 2, 1 })
  local step = mf.parameter("tied.step", { 2 })
  tied.bias = mf.iota(2):scan(0, { 0, 0 }, function(_, _, late) -- the first state sees `step` by a back edge alone
    return late * 2, step
  end)
  nn.lora(tied)(x)
  local _, names = trained_in "tied."
  assert(names == "tied.before.weight tied.lora_A.weight tied.lora_B.weight", names)
end)

t.case("a block that fails leaves later layers alone", function()
  assert(not pcall(
    nn.lora(function(x)
      return nn.linear("failed.first", 1)(x):matmul(t.input { 1, 2 })
    end),
    t.input { 1 }
  ))
  nn.linear("later", 1, { bias = false })(t.input { 1 })
  assert(select(2, trained_in "later") == "later.weight")
end)

return t.model()
