-- Moves that slide windows, pad and convolve: see moves.lua.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local world = require "random.world"

local allows, chance, join, pick = world.allows, world.chance, world.join, world.pick

local function some_width(x)
  local at = x:dim() > 0 and math.random(x:dim()) - 1
  return at and world.is_width(x:size(at)) and at or nil
end

local function slide(x, at)
  local size, dilation, before = math.random(4), math.random(2), math.random(-1, 3)
  local after = math.max(math.random(-1, 3), (size - 1) * dilation + 1 - before - x:size(at))
  local settings = { dilation = dilation, stride = pick { 1, 1, 2, 3 }, before = before, after = after }
  settings.place = math.random(world.has_ragged(x.shape) and 1 or 0, x:dim())
  return x:window(at, size, settings)
end

-- One to three windows in a row, which may slide along each other's taps.
local function windows(x)
  for _ = 1, math.random(3) do
    local at = some_width(x)
    local slid = at and slide(x, at)
    x = slid and allows(slid.shape) and slid or x
  end
  return x
end

-- Every second or third position, written as a split and a choice.
local function stride_by_hand(x)
  local at, stride = some_width(x), math.random(2, 3)
  if not at or x:size(at) % stride ~= 0 then
    return x
  end
  local shape = x.shape
  shape[at + 1] = shape[at + 1] / stride
  table.insert(shape, at + 2, stride)
  return x:reshape(shape):select(at + 1, math.random(stride) - 1)
end

-- A product of patches with a weight, over any of their widths, whose new axis goes anywhere.
local function weigh_patches(x)
  local patches = chance(0.3) and stride_by_hand(windows(x)) or windows(x)
  local all, summed, kept, widths, shape = "", "", {}, {}, {}
  for at, axis in ipairs(patches.shape) do
    local letter, is_weighed = string.char(96 + at), world.is_width(axis) and chance(0.6)
    all, summed, widths[#widths + 1] =
      all .. letter, summed .. (is_weighed and letter or ""), is_weighed and axis or nil
    if not is_weighed or chance(0.15) then
      kept[#kept + 1], shape[#shape + 1] = letter, axis
    end
  end
  local outputs, place = world.width(), math.random(math.min(2, #kept + 1), #kept + 1)
  table.insert(kept, place, "z")
  table.insert(shape, place, outputs)
  if allows(shape, join({ outputs }, widths)) then
    local equation = ("%s,z%s->%s"):format(all, summed, table.concat(kept))
    local weight = world.source(join({ outputs }, widths))
    return (mf.einsum(equation, patches, weight) / world.elements(widths) ^ 0.75):tanh()
  end
end

local function convolve(x)
  local channels = x.shape[x:dim()]
  local leading = { table.unpack(x.shape, 1, x:dim() - 1) }
  local height, width, groups = math.random(3, 6), math.random(3, 9), pick { 1, 1, 2, channels }
  if
    not world.is_width(channels)
    or channels % groups ~= 0
    or not allows(join(leading, { height, width, 2 * channels }))
  then
    return nil
  end
  local image = x:unsqueeze(-2):unsqueeze(-2) * world.source { height, width, channels }
  local settings =
    { stride = { math.random(2), 1 }, padding = math.random(0, 1), groups = groups, init = mf.normal(0, 0.1) }
  local outputs = groups * math.random(groups == 1 and 2 * channels or 2)
  return nn.conv2d(world.name "conv", outputs, { math.random(3), 3 }, settings)(image):sin()
end

local function pad(x)
  local last = x.shape[x:dim()]
  if world.is_width(last) and last > 1 and last < 60 then
    local mode = pick { "constant", "replicate", "reflect", "circular" }
    local padded = x:pad({ math.random(-1, 1), 1 }, { mode = mode, value = mode == "constant" and 0.5 })
    return allows(padded.shape) and padded or nil
  end
end

local function run_along(x)
  local at = x:dim() > 0 and math.random(x:dim()) - 1
  if at and not (at == 0 and world.has_ragged(x.shape)) then
    return chance(0.5) and x:roll(math.random(-5, 5), at) or x:cumsum(at) / world.elements { x:size(at) }
  end
end

return { windows, weigh_patches, weigh_patches, weigh_patches, convolve, pad, run_along }
