-- With --precision bf16 a product's operands keep 8 bits, and its sums all 24.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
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

-- An odd depth leaves half a pair, and this one takes several pieces.
t.case("each step of the depth meets its partner, in an operand that runs along it", function()
  local rows, columns, depth = 7, 19, 2101
  local function element(at)
    return at * at % 31 - 15
  end
  local left = t.input(t.list(rows * depth, element), { rows, depth })
  local right = t.input(t.list(columns * depth, element), { columns, depth })
  local wanted = t.list(rows * columns, function(at)
    local sum = 0
    for k = 0, depth - 1 do
      sum = sum + element(math.floor(at / columns) * depth + k) * element(at % columns * depth + k)
    end
    return sum
  end)
  t.expect_inferred(mf.einsum("mk,nk->mn", left, right), wanted, 0)
end)

t.case("a tie goes to the even neighbour", function()
  local wanted = DEPTH * (1 + 2 ^ -6)
  t.expect_inferred(sum_of_products("mk,kn->mn", 1 + 2 ^ -8, 1 + 3 * 2 ^ -8), { wanted, wanted }, 0)
end)

-- Small whole numbers lose nothing by rounding, so the results are exact.
t.case("a weight that is used twice gets its gradient, with rows to spare", function()
  local rows = t.count(DEPTH)
  local shift = t.parameter(
    t.list(SIZE * SIZE, function(at) -- doubles, and moves each column on by one
      return (math.floor(at / SIZE) + 1) % SIZE == at % SIZE and 2 or 0
    end),
    { SIZE, SIZE }
  )
  local x = t.input(
    t.list(DEPTH * SIZE, function(at)
      return at % SIZE % 5
    end),
    { rows, SIZE }
  )
  t.backward(-(-x:matmul(shift)):matmul(shift)) -- the signs keep the products in this order
  t.gradient(
    shift,
    t.list(SIZE * SIZE, function(at)
      local row = math.floor(at / SIZE)
      return 2 * DEPTH * (row % 5 + (row - 1) % SIZE % 5)
    end),
    0
  )
end)

t.case("a product may share an operand with attention's scores", function()
  local square, elements = { SIZE, SIZE }, SIZE * SIZE
  local keys, values = t.input(t.list(elements, 1), square), t.input(t.list(elements, 3), square)
  local attended = nn.attention(t.parameter(t.list(elements, 0), square):tanh(), keys, values, { bias = keys })
  t.expect(t.backward(attended * attended):min(), 9, 1e-5)
end)

t.case("other arithmetic is not rounded", function()
  t.expect_inferred(t.input(1 + 2 ^ -12) * t.input(2), 2 + 2 ^ -11, 0)
end)

return t.model()
