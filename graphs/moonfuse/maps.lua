-- Elementwise operators and methods. Operands broadcast as in PyTorch.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local numbers = require "moonfuse.numbers"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"
require "moonfuse.bits"

---@class mf.Tensor
---@field neg fun(self: mf.Tensor): mf.Tensor
---@field abs fun(self: mf.Tensor): mf.Tensor
---@field exp fun(self: mf.Tensor): mf.Tensor
---@field expm1 fun(self: mf.Tensor): mf.Tensor
---@field log fun(self: mf.Tensor): mf.Tensor
---@field log1p fun(self: mf.Tensor): mf.Tensor
---@field sqrt fun(self: mf.Tensor): mf.Tensor
---@field tanh fun(self: mf.Tensor): mf.Tensor
---@field sigmoid fun(self: mf.Tensor): mf.Tensor
---@field relu fun(self: mf.Tensor): mf.Tensor
---@field erf fun(self: mf.Tensor): mf.Tensor
---@field sin fun(self: mf.Tensor): mf.Tensor
---@field cos fun(self: mf.Tensor): mf.Tensor
---@field floor fun(self: mf.Tensor): mf.Tensor
---@field pow fun(self: mf.Tensor, exponent: mf.Operand): mf.Tensor
---@field maximum fun(self: mf.Tensor, other: mf.Operand): mf.Tensor
---@field minimum fun(self: mf.Tensor, other: mf.Operand): mf.Tensor
---@field eq fun(self: mf.Tensor, other: mf.Operand): mf.Tensor
---@field ne fun(self: mf.Tensor, other: mf.Operand): mf.Tensor
---@field lt fun(self: mf.Tensor, other: mf.Operand): mf.Tensor
---@field le fun(self: mf.Tensor, other: mf.Operand): mf.Tensor
local Tensor = tensor.methods
local operators = ir.tensor_metatable
local maps = {}

local function unary(primitive)
  return function(x)
    return ir.map(primitive, x)
  end
end

local function apply(primitive, a, b)
  return ir.map(primitive, numbers.operands(primitive, a, b))
end

local function binary(primitive)
  return function(a, b)
    return apply(primitive, a, b)
  end
end

local function may_give_floats(primitive)
  return function(a, b)
    return apply(primitive, numbers.or_float(a), numbers.or_float(b))
  end
end

local function extremum(primitive, as_bound)
  return function(a, b)
    return apply(primitive, as_bound(b, a), as_bound(a, b))
  end
end

local function comparison(primitive, round_left, round_right)
  return function(a, b)
    return apply(primitive, numbers.comparable(b, a, round_left), numbers.comparable(a, b, round_right))
  end
end

---In Lua 2 ^ 16 and 1e9 are floats. So is the result then, but the integers are divided before they are rounded.
local function division(primitive)
  return function(a, b)
    if numbers.meet(a, b) and math.type(b) == "float" and b >= 1 and numbers.fits(b) and b % 1 == 0 then
      return apply(primitive, a, math.tointeger(b)):float()
    end
    return apply(primitive, a, b)
  end
end

local PRIMITIVES = "abs exp expm1 log log1p sqrt tanh sigmoid relu erf sin cos floor"
for name in PRIMITIVES:gmatch "%S+" do
  Tensor[name] = unary(name)
end
Tensor.neg, Tensor.pow = unary "negate", may_give_floats "power"
Tensor.maximum, Tensor.minimum = extremum("maximum", numbers.lower_bound), extremum("minimum", numbers.upper_bound)
Tensor.eq, Tensor.ne = comparison "equal", comparison "not_equal"
Tensor.lt, Tensor.le = comparison("less", math.floor, math.ceil), comparison("less_equal", math.ceil, math.floor)

operators.__add, operators.__sub = binary "add", binary "subtract"
operators.__mul, operators.__div = binary "multiply", may_give_floats "divide"
operators.__idiv, operators.__mod = division "floor_divide", division "remainder"
operators.__pow, operators.__unm = Tensor.pow, Tensor.neg

function operators.__lt()
  check.fail "Lua's < <= > and >= cannot give a tensor; use x:lt(y), x:le(y), x:gt(y) or x:ge(y)"
end
operators.__le = operators.__lt

---`yes` where the condition is not 0, and `no` elsewhere.
---@param condition mf.Tensor integers
---@param yes mf.Operand
---@param no mf.Operand
---@return mf.Tensor
function maps.where(condition, yes, no)
  return ir.map("where", condition, numbers.operands("where", yes, no))
end

---@param other mf.Operand
---@return mf.Tensor
function Tensor:gt(other)
  return Tensor.lt(other --[[@as mf.Tensor]], self)
end

---@param other mf.Operand
---@return mf.Tensor
function Tensor:ge(other)
  return Tensor.le(other --[[@as mf.Tensor]], self)
end

---@return mf.Tensor
function Tensor:float()
  return self.dtype == "float" and self or ir.map("to_float", self)
end

---Rounds toward zero.
---@return mf.Tensor
function Tensor:int()
  return self.dtype == "int" and self or ir.map("to_int", self)
end

---@param mask mf.Tensor
---@param value mf.Operand
---@return mf.Tensor
function Tensor:masked_fill(mask, value)
  return maps.where(mask, value, self)
end

---Either bound may be nil. At a bound the gradient is 1.
---@param low? mf.Operand
---@param high? mf.Operand
---@return mf.Tensor
function Tensor:clamp(low, high)
  low, high = low and numbers.lower_bound(self, low), high and numbers.upper_bound(self, high)
  local raised = low and maps.where(self:lt(low), low, self) or self
  return high and maps.where(raised:gt(high), high, raised) or raised
end

---@return mf.Tensor
function Tensor:sign()
  local sign = self:gt(0) - self:lt(0)
  return self.dtype == "int" and sign or sign:float()
end

---To the nearest whole number, and from halfway to the even one.
---@return mf.Tensor
function Tensor:round()
  if self.dtype == "int" then
    return self
  end
  local size = self:detach():abs()
  local whole = size:floor()
  local rest, is_odd = size - whole, (whole * 0.5):floor():ne(whole * 0.5)
  return (whole + maps.where(is_odd, rest:ge(0.5), rest:gt(0.5))) * maps.where(self:lt(0), -1.0, 1.0)
end

local function triangle(what, is_kept)
  return function(x, diagonal)
    check.that(x:dim() > 1, what .. ": x", "a matrix, or a batch of them", x)
    local shape = x.shape
    return maps.where(is_kept(ir.iota(shape, #shape - 1) - ir.iota(shape, #shape - 2), diagonal), x, 0)
  end
end

---Zeros above, or below, a diagonal of the last two axes. A positive one lies above the main one.
---@type fun(self: mf.Tensor, diagonal?: integer): mf.Tensor
Tensor.tril = triangle("tril", Tensor.le)
---@type fun(self: mf.Tensor, diagonal?: integer): mf.Tensor
Tensor.triu = triangle("triu", Tensor.ge)

---@return mf.Tensor
function Tensor:square()
  return self * self
end

---@return mf.Tensor
function Tensor:rsqrt()
  return 1 / self:sqrt()
end

---@param slope? number 0.01 unless given
---@return mf.Tensor
function Tensor:leaky_relu(slope)
  return maps.where(self:le(0), self * slope, self)
end

---@param approximate? "none"|"tanh"
---@return mf.Tensor
function Tensor:gelu(approximate)
  if approximate == "tanh" then
    return self * 0.5 * (1 + ((self + self * self * self * 0.044715) * math.sqrt(2 / math.pi)):tanh())
  end
  return self * 0.5 * (1 + (self * math.sqrt(0.5)):erf())
end

---@return mf.Tensor
function Tensor:silu()
  return self * self:sigmoid()
end

---log(1 + exp(x)), which neither overflows nor rounds to 0.
---@param x mf.Tensor
local function softplus(x)
  return x:maximum(0) + (-x:abs()):exp():log1p() -- at 0, maximum gives the whole slope of 1/2
end

---log(1 + exp(beta * x)) / beta, and x itself where beta * x is above the threshold.
---@param beta? number 1 unless given
---@param threshold? number none unless given: past PyTorch's 20, float32 cannot tell the two apart
---@return mf.Tensor
function Tensor:softplus(beta, threshold)
  local scaled = beta == 1 and self or self * beta
  local smooth = beta == 1 and softplus(scaled) or softplus(scaled) / beta
  return threshold and maps.where(scaled:gt(threshold), self, smooth) or smooth
end

---@return mf.Tensor
function Tensor:log_sigmoid()
  return -(-self):softplus()
end

local X = is.tensor "x"
local BETA = is.such_that("a number other than 0", function(beta)
  return type(beta) == "number" and beta ~= 0
end)

for name in (PRIMITIVES .. " neg float int sign round rsqrt silu log_sigmoid"):gmatch "%S+" do
  signature.enforce(Tensor, { [name] = { X } })
end
for name in ("maximum minimum eq ne lt le gt ge"):gmatch "%S+" do
  signature.enforce(Tensor, { [name] = { is.operand "x", is.operand "other" } })
end
signature.enforce(Tensor, {
  square = { is.operand "x" },
  tril = { X, is.integer("diagonal", 0) },
  triu = { X, is.integer("diagonal", 0) },
  pow = { is.operand "x", is.operand "exponent" },
  clamp = { X, is.operand "low|min?", is.operand "high|max?" },
  masked_fill = { is.operand "x", is.mask "mask", is.operand "value" },
  leaky_relu = { X, is.operand("slope|negative_slope", 0.01) },
  gelu = { X, is.one_of("none", "tanh")("approximate", "none") },
  softplus = { X, BETA("beta", 1), is.number "threshold?" },
})
signature.enforce(maps, { where = { is.mask "condition", is.operand "yes", is.operand "no" } })

return maps
