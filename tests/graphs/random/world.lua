-- The counts of a random graph, and random choices of shapes and leaves.
local mf = require "moonfuse"

local world = {}

-- With -D huge=true the compiler plans for large counts, and so takes the ways that suit those.
local scale = mf.options({ huge = false }).huge and 1000000 or 1
local batch, rows = mf.count("batch", 5 * scale), mf.count("rows", 7 * scale)
local tokens, items = mf.ragged("tokens", batch, 6), mf.ragged("items", batch, 3)
local TYPICAL = { [batch] = 5, [rows] = 7, [tokens] = 6, [items] = 3 }
local MOST_AXES, MOST_ELEMENTS = 5, 30000

local prefix, made = "", 0

function world.begin(name)
  prefix, made = name, 0
end

function world.name(kind)
  made = made + 1
  return ("%s_%s%d"):format(prefix, kind, made)
end

function world.chance(probability)
  return math.random() < probability
end

function world.pick(list)
  return list[math.random(#list)]
end

function world.shuffle(list, first)
  for at = #list, (first or 1) + 1, -1 do
    local other = math.random(first or 1, at)
    list[at], list[other] = list[other], list[at]
  end
  return list
end

function world.join(...)
  local all = {}
  for _, list in ipairs { ... } do
    table.move(list, 1, #list, #all + 1, all)
  end
  return all
end

function world.is_width(axis)
  return type(axis) == "number"
end

function world.is_ragged(axis)
  return axis == tokens or axis == items
end

function world.width()
  return math.random(world.chance(0.4) and math.min(5, world.widest) or world.widest)
end

function world.axis()
  return world.chance(0.6) and world.width() or world.pick { tokens, tokens, items, rows, batch }
end

function world.elements(shape)
  local elements = 1
  for _, axis in ipairs(shape) do
    elements = elements * (TYPICAL[axis] or axis)
  end
  return elements
end

function world.has_ragged(shape)
  for _, axis in ipairs(shape) do
    if world.is_ragged(axis) then
      return true
    end
  end
  return false
end

function world.allows(...)
  for _, shape in ipairs { ... } do
    if world.has_ragged(shape) and shape[1] ~= batch or #shape > MOST_AXES or world.elements(shape) > MOST_ELEMENTS then
      return false
    end
  end
  return true
end

function world.shape()
  local a, b = world.width(), world.width()
  return world.pick {
    { a },
    { a, b },
    { math.random(3), a, b },
    { batch },
    { batch, a },
    { rows, a },
    { batch, rows },
    { batch, tokens },
    { batch, tokens, a },
    { batch, tokens, a },
    { batch, a, tokens },
    { batch, tokens, math.random(3), a },
    { batch, items, tokens },
    { batch, items, tokens, a },
    { batch, tokens, tokens },
  }
end

-- A shape that broadcasts to this one.
function world.narrowed(shape)
  local narrow
  repeat
    narrow = {}
    for at = world.chance(0.7) and 1 or math.random(#shape + 1), #shape do
      narrow[#narrow + 1] = world.chance(0.3) and 1 or shape[at]
    end
  until world.allows(narrow) and (#narrow == #shape or not world.has_ragged(narrow))
  return narrow
end

function world.input(shape)
  return mf.input(world.name "input", shape)
end

function world.indices(shape)
  return mf.indices(world.name "indices", shape)
end

local function parameter(shape)
  return mf.parameter(world.name "weight", shape, mf.normal(0, 0.7))
end

-- A fresh tensor that depends on a parameter.
function world.source(shape)
  local widths, dense, last = {}, true, shape[#shape]
  for at, axis in ipairs(shape) do
    widths[at], dense = world.is_width(axis) and axis or 1, dense and world.is_width(axis)
  end
  if dense then
    return parameter(shape)
  elseif world.is_width(last) and world.chance(0.4) then
    return parameter({ world.width() + 1, last }):gather(0, world.indices { table.unpack(shape, 1, #shape - 1) })
  end
  return world.input(shape) * parameter(widths)
end

return world
