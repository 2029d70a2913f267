-- Moves that scan, attend and pair rows: see moves.lua.
local ir = require "moonfuse.ir"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local world = require "random.world"

local allows, chance, join, pick = world.allows, world.chance, world.join, world.pick

local function cut(shape, first, last)
  return { table.unpack(shape, first, last) }
end

local function linear(x, outputs)
  return nn.linear(world.name "linear", outputs)(x)
end

-- Each gives a new state from the input and the old one, which have one shape that ends in a width. All shrink
-- differences, so that rounding does not grow along a sequence.
-- stylua: ignore
local CELLS = {
  function(x, old) return (linear(old, x:size(-1)) + x):tanh() end,
  function(x, old) return linear(mf.concat({ x, old }, -1), x:size(-1)):sin() end,
  function(x, old) return linear(linear(old, world.width()):tanh(), x:size(-1)) + x end,
  function(x, old) return (old + x):softmax(-1) + old:mean(-1, true) / 2 end,
  function(x, old) return nn.dropout(old, 0.25):flip(-1) / 2 + x end,
  function(x, old)
    return old:scatter_add(-1, (mf.random(x.shape) * 128):int() % x:size(-1), x:size(-1)):sin() / 4 + x
  end,
  function(x, old) return mf.einsum("...i,...i,...j->...j", old:tanh(), x:tanh(), x:cos()) / x:size(-1) + x end,
}

-- For a state of any shape.
-- stylua: ignore
local PLAIN_CELLS = {
  function(x, old) return old * x:sigmoid() + x end,
  function(x, old) return (old / 2 + x):cos() end,
  function(x, old) return x:sin() + (world.smooth and 0 or old:detach() / 2) end,
}

local function some_start(x, at)
  local own = join(cut(x.shape, 1, at), cut(x.shape, at + 2, x:dim()))
  local shared = cut(x.shape, at + 2, x:dim())
  local per_sequence = at > 0 and not world.is_width(own[1])
  for _, axis in ipairs(shared) do
    if not world.is_width(axis) then
      return per_sequence and allows(own) and world.source(own) or nil
    end
  end
  return world.source(per_sequence and chance(0.5) and own or shared)
end

local function scan(x)
  local at = x:dim() > 0 and math.random(x:dim()) - 1
  local start = at and not (at == 0 and world.has_ragged(x.shape)) and some_start(x, at)
  if not start then
    return nil
  end
  local cells = at < x:dim() - 1 and world.is_width(x:size(-1)) and chance(0.8) and CELLS or PLAIN_CELLS
  local first, second, settings = pick(cells), pick(cells), { reverse = chance(0.5) }
  if chance(0.6) then
    return (x:scan(at, start, first, settings))
  end
  local a, b = x:scan(at, { start, start / 2 }, function(input, a, b)
    return chance(0.2) and b or first(input, b), second(input, a)
  end, settings)
  return chance(0.5) and a or a * b:tanh()
end

local function encode(x)
  local hidden = math.min(world.width(), 24)
  local leading = cut(x.shape, 1, x:dim() - 1)
  if x:dim() > 1 and world.is_width(x:size(-1)) and allows(join(leading, { 4 * hidden })) then
    local settings = { bidirectional = chance(0.3), layers = chance(0.2) and 2 or 1, dropout = 0.25 }
    return (pick { nn.lstm, nn.gru }(world.name "rnn", hidden, settings)(x))
  end
end

-- Labels for the queries alone, or for the keys alone.
local function labels(square, other_axis)
  local shape = cut(square, 1, #square)
  shape[other_axis] = 1
  return world.input(shape):gt(0)
end

-- A mask from a comparison of the queries' positions with the keys', and perhaps of their labels.
local function band(square)
  local row, key = ir.iota(square, #square - 2), ir.iota(square, #square - 1)
  local side = pick { key - row, row - key, key + row, key, (row - key):abs() }
  local seen = pick { mf.lt, mf.le, mf.gt, mf.ge }(side, math.random(-4, 40))
  seen = chance(0.3) and seen:eq(0) or seen
  local has_labels = world.is_width(square[#square - 1]) and chance(0.4)
  return has_labels and seen * labels(square, #square):eq(labels(square, #square - 1)) or seen
end

local function attend(x)
  local leading, asking, depth = cut(x.shape, 1, x:dim() - 2), x.shape[x:dim() - 1], x.shape[x:dim()]
  local itself = chance(0.3)
  local asked, width = itself and asking or world.axis(), itself and depth or world.width()
  local square = join(leading, { asking, asked })
  local of_keys, of_values = join(leading, { asked, depth }), join(leading, { asked, width })
  if
    x:dim() < 2
    or not world.is_width(depth)
    or #leading == 0 and world.has_ragged(square)
    or not allows(square, of_keys, of_values, join(leading, { asking, width }))
  then
    return nil
  end
  return nn.attention(x, itself and x or world.source(of_keys), itself and x or world.source(of_values), {
    causal = chance(0.2),
    mask = chance(0.2) and world.input(world.narrowed(square)):gt(-0.5) or chance(0.3) and band(square) or nil,
    bias = chance(0.3) and pick { world.input, world.source }(world.narrowed(square)),
    dropout = chance(0.3) and 0.25 or 0,
  })
end

-- Many pairs of few rows, each row a join or a sum of gathers.
local function pair_rows(x)
  local picks = join(cut(x.shape, 1, x:dim() - 1), { 12 })
  if x:dim() < 2 or not world.is_width(x:size(-1)) or not allows(join(picks, { 80 })) then
    return nil
  end
  local function picked(columns)
    local rows, indices = math.random(3), world.indices(picks)
    if chance(0.5) then
      return world.source({ rows, columns }):gather(0, indices)
    end
    local own = linear(x, rows * columns):reshape(join(cut(picks, 1, #picks - 1), { rows, columns }))
    return own:gather(#picks - 1, indices)
  end
  local function operand()
    local first = math.random(60)
    local joined = mf.concat({ picked(first), picked(80 - first) }, -1)
    return chance(0.3) and picked(80) or chance(0.5) and joined or joined + picked(80)
  end
  return mf.einsum("...i,...i->...", operand(), operand()) / 9
end

-- Each row has its own matrix out of a few, as with experts.
local function pick_matrices(x)
  local picks, depth, columns = join(cut(x.shape, 1, x:dim() - 1), { 5 }), math.random(8, 20), math.random(8, 70)
  if not world.is_width(x.shape[x:dim()]) or not allows(join(picks, { columns }), join(picks, { depth })) then
    return nil
  end
  local letters, count, transposed = ("abcde"):sub(1, #picks - 1), math.random(9), chance(0.5)
  local matrices = world.source(transposed and { count, columns, depth } or { count, depth, columns })
  local equation = ("%si,%sk%s->%s%so"):format(letters, letters, transposed and "oi" or "io", letters, pick { "k", "" })
  return (mf.einsum(equation, linear(x, depth), matrices:gather(0, world.indices(picks))) / depth):tanh()
end

return { pick_matrices, scan, scan, scan, encode, attend, attend, attend, pair_rows }
