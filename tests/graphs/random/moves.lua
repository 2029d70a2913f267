-- The moves that grow a random graph. Each takes the latest tensor and all so far, and gives a new one, or nil if
-- what it drew does not fit. Values stay near 1, and float32 and float64 always fall on the same side of a kink.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local world = require "random.world"

local allows, chance, join, pick = world.allows, world.chance, world.join, world.pick
local moves = join((require "random.sequences"), (require "random.integers"), (require "random.windows"))

local function move(weight, make)
  for _ = 1, weight do
    moves[#moves + 1] = make
  end
end

local function cut(shape, first, last)
  return { table.unpack(shape, first, last) }
end

-- A random position from 0 and its axis, or nil for a scalar.
local function some_axis(x)
  local at = x:dim() > 0 and math.random(x:dim()) - 1 or nil
  return at, at and x:size(at)
end

local function replaced(shape, at, ...)
  return join(cut(shape, 1, at), { ... }, cut(shape, at + 2, #shape))
end

local function coin(shape)
  return chance(0.5) and mf.random(shape):lt(0.5) or world.input(shape):le(0)
end

-- Between 0.1 and 0.9 in size, with a sign that does not depend on rounding.
local function off_zero(x)
  return x:tanh() * 0.4 + mf.where(coin(x.shape), 0.5, -0.5)
end

local function positive(x)
  return x * x + 0.5
end

local function positions(x, at)
  local axis, shape = x:size(at), {}
  for n = 1, x:dim() do
    shape[n] = (n == at + 1 or n == 1 and world.is_ragged(axis)) and x:size(n - 1) or 1
  end
  return mf.iota(axis):reshape(shape)
end

-- Like x, but no two elements along the axis, if it has at most 71, are nearly equal.
local function spread_out(x, at)
  local start = (mf.random(allows(replaced(x.shape, at, 1)) and replaced(x.shape, at, 1) or {}) * 64):int()
  return x:tanh() * 0.01 + (positions(x, at) * 29 + start) % 71 / 32 - 1
end

-- Something that broadcasts to x: an earlier tensor, if one of that type exists, or a fresh one.
local function partner(x, made)
  local earlier = pick(made)
  return earlier ~= x and tostring(earlier) == tostring(x) and earlier or world.source(world.narrowed(x.shape))
end

-- stylua: ignore
local UNARY = {
  mf.neg, mf.tanh, mf.sigmoid, mf.erf, mf.sin, mf.cos, mf.gelu, mf.softplus,
  function(x) return x:sin():exp() end,
  function(x) return x:tanh():expm1() end,
  function(x) return positive(x):log() end,
  function(x) return positive(x):log1p() end,
  function(x) return positive(x):sqrt() end,
  function(x) return x:sin() ^ math.random(2, 3) end,
  function(x) return off_zero(x):relu() end,
  function(x) return off_zero(x):abs() end,
  function(x) return off_zero(x):clamp(0, 1) end,
  function(x) return off_zero(x):floor() + x end,
  function(x) return nn.dropout(x, 0.25) end,
  function(x) return x * x:sigmoid() + x end,
  function(x) return world.smooth and x or x:detach():cos() * x end,
  function(x) return x * (mf.step_number() / mf.total_steps():maximum(1)):cos() end,
}

-- stylua: ignore
local BINARY = {
  function(a, b) return a + b end,
  function(a, b) return b - a end,
  function(a, b) return a * b:tanh() end,
  function(a, b) return a / positive(b) end,
  function(a, b) return b / positive(a) end,
  function(a, b) return positive(a) ^ (b:tanh() / 2) end,
  function(a, b) return off_zero(a):maximum(b:tanh() * 0.05) end,
  function(a, b) return (b:tanh() * 0.05):minimum(off_zero(a)) end,
  function(a, b) return mf.where(off_zero(b):gt(0), a, b) end,
  function(a, b) return mf.where(coin(a.shape):ne(coin(b.shape)), b, a) end,
}

move(5, function(x)
  return pick(UNARY)(x)
end)

move(5, function(x, made)
  return pick(BINARY)(x, partner(x, made))
end)

-- Both sides broadcast, and an axis appears.
move(2, function(x)
  local at = math.random(0, x:dim())
  local shape = join(cut(x.shape, 1, at), { world.axis() }, cut(x.shape, at + 1, x:dim()))
  local widened = replaced(shape, at, 1)
  if allows(shape, widened) then
    return pick(BINARY)(
      x:reshape(widened):expand(chance(0.5) and shape or widened),
      world.source(world.narrowed(shape))
    )
  end
end)

move(1, function(x)
  local at, axis = some_axis(x)
  if at then
    local size = world.is_ragged(axis) and mf.size_of(axis):reshape(positions(x, 0).shape) or mf.size_of(axis)
    return x + positions(x, at) / size
  end
end)

move(4, function(x)
  local axes, kept, rest, gone = {}, x.shape, {}, {}
  for at, axis in ipairs(x.shape) do
    if chance(0.4) then
      axes[#axes + 1], kept[at], gone[#gone + 1] = at - 1, 1, axis
    else
      rest[#rest + 1] = axis
    end
  end
  if #axes == 0 or not allows(kept, rest) then
    return nil
  end
  local kind, keep = math.random(7), chance(0.5)
  return kind == 1 and x:sum(axes, keep) / world.elements(gone) ^ 0.75
    or kind == 2 and x:mean(axes, keep)
    or kind == 3 and off_zero(x):norm(axes, keep) / math.sqrt(world.elements(gone))
    or kind == 4 and off_zero(x):var(axes, { keepdim = keep })
    or kind == 5 and x:softmax(axes, chance(0.3) and coin(x.shape) or nil) * world.elements(gone) ^ 0.5
    or kind == 6 and (1 + x:tanh() / world.elements(gone)):prod(axes, keep)
    or x:log_softmax(axes) / 2
end)

move(2, function(x)
  local at = some_axis(x)
  if at and allows(replaced(x.shape, at), replaced(x.shape, at, 1)) then
    local spread, kind = spread_out(x, at), math.random(4)
    return kind == 1 and spread:max(at)
      or kind == 2 and spread:min(at, true)
      or kind == 3 and spread - spread:max(at, true)
      or x * spread:argmax(at, true):eq(positions(x, at)) + x
  end
end)

move(3, function(x)
  local at, axis = some_axis(x)
  if not at or at == 0 and world.has_ragged(x.shape) or world.is_width(axis) and axis > 71 then
    return nil
  end
  local kind, descending = math.random(3), chance(0.5)
  if kind == 1 then -- integers, with many ties
    return x * ((mf.random(x.shape) * 4):int():argsort(at, descending) % 5 - 2) / 2
  end
  local spread, k = spread_out(x, at), kind == 2 and math.random(world.is_width(axis) and axis or 3)
  local values, indices = spread:sort(at, descending)
  if k then
    values, indices = spread:topk(k, at, descending)
  end
  return chance(0.5) and values or values + indices % 3 / 4
end)

move(1, function(x)
  local last = x.shape[x:dim()]
  return world.is_width(last) and nn.layer_norm(world.name "norm", { eps = 0.1 })(x) or nil
end)

move(3, function(x)
  local order, shape = {}, {}
  for at = 1, x:dim() do
    order[at] = at - 1
  end
  for at, from in ipairs(world.shuffle(order, math.random(2))) do
    shape[at] = x:size(from)
  end
  local parent_moves = world.has_ragged(shape) and order[1] ~= 0
  return x:dim() > 1 and not parent_moves and x:permute(order) or nil
end)

move(2, function(x)
  local at, axis = some_axis(x)
  if not world.is_width(axis) then
    return nil
  elseif world.is_width(x.shape[at + 2]) and axis * x:size(at + 1) <= 71 then
    return x:flatten(at, at + 1)
  end
  local factor = math.random(2, 4)
  return axis % factor == 0
      and allows(replaced(x.shape, at, factor, axis / factor))
      and x:reshape(replaced(x.shape, at, factor, -1))
    or nil
end)

move(3, function(x)
  local at, axis = some_axis(x)
  if not world.is_width(axis) then
    return nil
  end
  local first, extra = math.random(axis) - 1, world.width()
  local part = x:slice(at, first, math.random(first + 1, axis))
  local total = part:size(at) + extra + axis
  if chance(0.4) or total > 71 or not allows(replaced(x.shape, at, total)) then
    return part
  end
  return mf.concat(world.shuffle { part, world.source(replaced(x.shape, at, extra)), chance(0.5) and x or nil }, at)
end)

move(3, function(x)
  local at, axis = some_axis(x)
  if not at or not allows(replaced(x.shape, at, 1)) then
    return nil
  elseif at == x:dim() - 2 and world.is_width(x:size(-1)) then
    local outputs, size = world.width(), math.random(4)
    local fits = allows(replaced(x.shape, at + 1, outputs), replaced(x.shape, at, axis, size))
    return fits and nn.conv1d(world.name "conv", outputs, size, { init = mf.normal(0, 0.15) })(x):sin() or nil
  end
  return chance(0.7) and x:shift(at, math.random(-3, 3)) + x / 2 or x:flip(at)
end)

-- Indices below `limit` for a gather or scatter: an input, or computed. Their shape is `leading` and then
-- `own`, which must hold the limit if that is a count, since a count may be 0.
local function some_indices(leading, own, limit)
  local shape = join(leading, own)
  if chance(0.5) and world.is_width(limit) then
    return world.indices(shape)
  end
  local size = mf.size_of(limit)
  while world.is_ragged(limit) and size:dim() < #shape do
    size = size:unsqueeze(-1)
  end
  return (mf.random(shape) * 128):int() % size
end

move(4, function(x)
  local at, axis = some_axis(x)
  if not at or not allows(replaced(x.shape, at, 1)) then
    return nil
  end
  local own = pick { {}, { world.axis() }, { world.axis() }, { world.axis(), world.axis() } }
  own = world.is_width(axis) and own or pick { { axis }, { axis, math.random(3) } }
  local leading = cut(x.shape, 1, at)
  if allows(join(leading, own), replaced(x.shape, at, table.unpack(own))) then
    return x:gather(at, some_indices(leading, own, axis))
  end
end)

move(3, function(x)
  local at, axis = some_axis(x)
  if not at then
    return nil
  end
  local largest = chance(0.3)
  local last = largest and at + 1 or math.random(at + 1, x:dim())
  local size = chance(0.7) and world.width() or axis
  local leading, own = cut(x.shape, 1, at), cut(x.shape, at + 1, last)
  local result = join(leading, { size }, cut(x.shape, last + 1, x:dim()))
  if allows(result, join(leading, { 1 }, cut(x.shape, last + 1, x:dim()))) then
    local indices = some_indices(leading, own, size)
    return largest and spread_out(x, at):scatter_max(at, indices, size)
      or x:scatter_add(at, indices, size) / math.max(world.elements(own) / world.elements { size }, 1) ^ 0.75
  end
end)

-- Some of the letters in random order, with "a" first if it is there, as a parent must be.
local function some_letters(letters, probability)
  local chosen = {}
  for _, letter in ipairs(letters) do
    chosen[#chosen + 1] = chance(probability) and letter or nil
  end
  return world.shuffle(chosen, chosen[1] == "a" and chance(0.8) and 2 or 1)
end

move(8, function(x)
  local axis_of, letters = {}, {}
  local function add_letter(axis)
    local letter = string.char(96 + #letters + 1)
    letters[#letters + 1], axis_of[letter] = letter, axis
    return letter
  end
  local function shape_of(term)
    local shape = {}
    for at, letter in ipairs(term) do
      shape[at] = axis_of[letter]
    end
    return shape
  end
  local terms = { {} }
  for at, axis in ipairs(x.shape) do
    terms[1][at] = add_letter(axis)
  end
  for n = 2, chance(0.25) and 3 or 2 do
    terms[n] = some_letters(letters, 0.55)
    if chance(0.8) then
      table.insert(terms[n], math.random(math.min(#terms[n] + 1, 2), #terms[n] + 1), add_letter(world.axis()))
    end
  end
  local result = some_letters(letters, 0.65)
  local depth = world.elements(shape_of(letters)) / world.elements(shape_of(result))
  local parent -- the one letter that ragged axes belong to
  for _, term in ipairs(join(terms, { result })) do
    local ragged = world.has_ragged(shape_of(term))
    parent = parent or ragged and term[1]
    if not allows(shape_of(term)) or depth > 3000 or ragged and term[1] ~= parent then
      return nil
    end
  end
  local operands, texts = {}, {}
  for n, term in ipairs(world.shuffle(join(terms))) do
    operands[n], texts[n] = term == terms[1] and x or world.source(shape_of(term)), table.concat(term)
  end
  local product = mf.einsum(table.concat(texts, ",") .. "->" .. table.concat(result), table.unpack(operands))
  return (product / depth ^ 0.75):tanh()
end)

move(2, function(x)
  local outputs, inputs = world.width(), x.shape[x:dim()]
  if world.is_width(inputs) and allows(replaced(x.shape, x:dim() - 1, outputs)) then
    return nn.linear(world.name "linear", outputs)(x)
  end
end)

-- A product of x with itself, as in self-attention.
move(1, function(x)
  local rank = x:dim()
  local leading, length, depth = cut(x.shape, 1, rank - 2), x.shape[rank - 1], x.shape[rank]
  if rank > 1 and allows(join(leading, { length, length }), join(leading, { depth, length })) then
    return (x:matmul(x:transpose()) / world.elements { depth }):tanh()
  end
end)

move(1, function(x)
  local last, numbers = x.shape[x:dim()], {}
  for at = 1, world.is_width(last) and last or 0 do
    numbers[at] = math.random(-8, 8) / 4
  end
  return #numbers > 0 and x * mf.tensor(numbers) or nil
end)

-- Pooling after a product, whose gradients then need only the winners.
move(1, function(x)
  local last, places = x.shape[x:dim()], math.random(9, 24)
  if world.is_width(last) and allows(replaced(x.shape, x:dim() - 1, places, last)) then
    local rows = x:unsqueeze(-2) * world.source { places, last }
    local y, at = rows:matmul(world.source { last, math.random(last) }) / last, x:dim() - 1
    local pooled = spread_out(y, at):max(at)
    return chance(0.5) and pooled or pooled + spread_out(nn.dropout(y, 0.25), at):min(at)
  end
end)

-- Two moves, which the backward pass makes again.
move(3, function(x, made)
  return mf.checkpoint(function(kept)
    local first = pick(moves)(kept, made) or kept
    return (pick(moves)(first, made) or first):float()
  end, x:float())
end)

-- The slope of the latest tensor along an earlier one, so that the loss has second derivatives.
move(3, function(x, made)
  local earlier = pick(made)
  if chance(0.3) then
    x = x:clone()
    earlier = x
  end
  local total = (x:sin() * world.input(x.shape)):sum() / math.sqrt(world.elements(x.shape))
  local flows, slope = pcall(mf.grad, total, earlier)
  assert(flows or slope:find "no gradient flows" or slope:find "must be floats" or slope:find ":clone", slope)
  return flows and slope:tanh() or nil
end)

return moves
