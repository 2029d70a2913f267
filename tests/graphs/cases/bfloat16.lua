-- With --precision bf16 a product's operands keep 8 bits, and its sums all 24.
local mf = require "moonfuse"
local t = require "harness"

local SIZE, DEPTH = 128, 301 -- enough for a GPU to call its library

local function sum_of_products(equation, left, right)
  local shapes = { mk = { SIZE, DEPTH }, nk = { SIZE, DEPTH }, km = { DEPTH, SIZE }, kn = { DEPTH, SIZE } }
  local a, b = equation:match "^(%a%a),(%a%a)"
  local product = mf.einsum(equation, t.input(left):expand(shapes[a]) + 0, t.input(right):expand(shapes[b]) + 0)
  return mf.stack({ product:max(), product:min() }, 0)
end

for _, equation in ipairs { "mk,kn->mn", "mk,nk->mn", "km,kn->mn" } do
  t.case("both operands are rounded to the nearest, in " .. equation, function()
    local wanted = DEPTH * (1 + 2 ^ -7) * 3
    t.expect_inferred(sum_of_products(equation, 1 + 2 ^ -8 + 2 ^ -12, 3 + 2 ^ -8), { wanted, wanted }, 0)
  end)
end

t.case("a tie goes to the even neighbour", function()
  local wanted = DEPTH * (1 + 2 ^ -6)
  t.expect_inferred(sum_of_products("mk,kn->mn", 1 + 2 ^ -8, 1 + 3 * 2 ^ -8), { wanted, wanted }, 0)
end)

t.case("other arithmetic is not rounded", function()
  t.expect_inferred(t.input(1 + 2 ^ -12) * t.input(2), 2 + 2 ^ -11, 0)
end)

return t.model()
