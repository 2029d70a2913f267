-- Methods that move elements along one axis: windows, padding and rolling.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"
local views = require "moonfuse.views"

---@class mf.Tensor
local Tensor = tensor.methods
local windows = {}

---@class mf.WindowSettings
---@field dilation? integer
---@field stride? integer
---@field before? integer the zeros before the first position; half of the window's reach unless given
---@field after? integer those after the last; the rest of its reach unless given
---@field place? integer of the new axis; last unless given

local MOST_AXES, FARTHEST = 8, 2147483647

local function check_reach(what, size, settings)
  local reach = (size - 1.0) * settings.dilation -- as floats, which cannot wrap round
  for _, distance in ipairs { reach, settings.stride, settings.before or 0, settings.after or 0 } do
    if math.abs(distance + 0.0) > FARTHEST then
      check.fail("%s: a distance may be %d at most", what, FARTHEST)
    end
  end
end

---A count has no positions to leave out or add, so each tap is a shift.
local function shifted_copies(x, at, size, before, settings)
  local neighbours = {}
  for k = 1, size do
    neighbours[k] = x:shift(at, (k - 1) * settings.dilation - before)
  end
  return views.stack(neighbours, settings.place)
end

---Tensor:window, with messages that name the operation `what`.
---@param what string
---@param x mf.Tensor
---@param axis mf.Axis
---@param size integer
---@param settings table an mf.WindowSettings with its dilation, stride and place
---@return mf.Tensor
function windows.slide(what, x, axis, size, settings)
  check_reach(what, size, settings)
  local at, place = tensor.position(what, x, axis), tensor.position(what, x, settings.place, 1)
  local width, reach = x:size(at), (size - 1) * settings.dilation
  local before = settings.before or math.floor(reach / 2)
  local surplus = settings.after and before + settings.after - reach or 0
  if x:dim() == MOST_AXES then
    check.fail("%s: the windows of %s would have more than %d axes", what, x, MOST_AXES)
  elseif type(width) ~= "number" then
    if settings.stride > 1 or surplus ~= 0 then
      check.fail(
        "%s: axis %d of %s is a count, and only a width can change its size by a stride or padding",
        what,
        at,
        x
      )
    end
    return shifted_copies(x, at, size, before, settings)
  elseif settings.after and width + surplus < 1 then
    local padded = width + before + settings.after
    local dilated = settings.dilation > 1 and (" (size %d, dilation %d)"):format(size, settings.dilation) or ""
    check.fail(
      "%s: a window of %d%s is larger than axis %d of %s, which is %d with its padding",
      what,
      reach + 1,
      dilated,
      at,
      x,
      padded
    )
  end
  local count = math.ceil((width + surplus) / settings.stride)
  return ir.window(x, at, count, settings.stride, -before, place, size, settings.dilation)
end

---Each position's neighbours, along a new axis k: result[i, ..., k] = x[i * stride + k * dilation - before, ...].
---@param axis mf.Axis
---@param size integer
---@param settings? mf.WindowSettings
---@return mf.Tensor
function Tensor:window(axis, size, settings)
  ---@cast settings -?
  return windows.slide("window", self, axis, size, settings)
end

---For each way to pad: the position that stands for one outside a width, and how far outside that may be.
local MIRRORS = {
  replicate = function(wanted, width)
    return wanted:clamp(0, width - 1), width > 0 and math.huge or 0
  end,
  reflect = function(wanted, width)
    return width - 1 - (width - 1 - wanted:abs()):abs(), width - 1
  end,
  circular = function(wanted, width)
    return wanted % math.max(width, 1), width
  end,
}

local function pad_axis(x, at, before, after, settings)
  local width = x:size(at)
  if type(width) ~= "number" then
    check.fail("pad: axis %d of %s is a count, and only widths can be padded", at, x)
  end
  check_reach("pad", 1, { dilation = 1, stride = 1, before = before, after = after })
  local size = width + before + after
  check.that(size >= 0, ("pad: the new size of axis %d"):format(at), "0 or more", size)
  if settings.mode == "constant" then
    return ir.window(x, at, size, 1, -before)
  elseif settings.mode == "circular" and math.min(before, after) < 0 then -- PyTorch crops before it wraps
    local cropped = pad_axis(x, at, math.min(before, 0), math.min(after, 0), { mode = "constant" })
    return pad_axis(cropped, at, math.max(before, 0), math.max(after, 0), settings)
  end
  local positions, farthest = MIRRORS[settings.mode](ir.iota({ size }, 0) - before, width)
  if math.max(before, after) > farthest then
    check.fail("pad: axis %d of %s is too short to %s by %d", at, x, settings.mode, math.max(before, after))
  end
  return x:index_select(at, positions)
end

local function pad_axes(x, pads, settings)
  for pair = 1, math.floor(#pads / 2) do
    local before, after = pads[2 * pair - 1], pads[2 * pair]
    x = (before ~= 0 or after ~= 0) and pad_axis(x, x:dim() - pair, before, after, settings) or x
  end
  return x
end

---@param pads integer[] what to add before and after the last axis, then the one before it, and so on
---@param settings? { mode?: "constant"|"replicate"|"reflect"|"circular", value?: number }
---@return mf.Tensor
function Tensor:pad(pads, settings)
  ---@cast settings -?
  if #pads % 2 ~= 0 or #pads > 2 * self:dim() then
    check.fail("pad: give two numbers for each of the last axes of %s, not %d numbers", self, #pads)
  end
  local padded = pad_axes(self, pads, settings)
  if not settings.value or settings.value == 0 then
    return padded
  end
  return padded:masked_fill(pad_axes(ir.constant("int", self.shape, 1), pads, settings):eq(0), settings.value)
end

---result[i] = x[i - shift] along an axis, wrapping round within each example.
---@param shift integer
---@param axis mf.Axis
---@return mf.Tensor
function Tensor:roll(shift, axis)
  local at = tensor.position_of_rows("roll", self, axis)
  local size = self:size(at)
  if type(size) == "number" then
    local kept = size > 0 and -shift % size or 0
    return kept == 0 and self or views.concat({ self:slice(at, kept), self:slice(at, 0, kept) }, at)
  end
  local length = Tensor.maximum(tensor.extent(size, at + 1) --[[@as mf.Tensor]], 1)
  return self:gather(at, (ir.iota({ table.unpack(self.shape, 1, at + 1) }, at) - shift % length) % length)
end

local X, AXIS = is.tensor "x", is.axis "axis|dim"

signature.enforce(Tensor, {
  window = {
    X,
    AXIS,
    is.positive "size",
    settings = {
      is.positive("dilation", 1),
      is.positive("stride", 1),
      is.integer "before?",
      is.integer "after?",
      is.axis("place", -1),
    },
  },
  pad = {
    X,
    is.list_of(is.integer, "a list of whole numbers") "pads|pad",
    settings = { is.one_of("constant", "replicate", "reflect", "circular")("mode", "constant"), is.number "value?" },
    conflict = function(settings)
      return settings.value and settings.mode ~= "constant" and "value has no effect in that mode"
    end,
  },
  roll = { X, is.integer "shift|shifts", is.axis "axis|dim|dims" },
})

return windows
