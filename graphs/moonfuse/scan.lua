-- Recurrences. A body is written over whole sequences, and the compiler finds what must go a step at a time.
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local maps = require "moonfuse.maps"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---@class mf.Tensor
local Tensor = tensor.methods

---A start with the scanned axis put in, and the shape of its state.
---@param start mf.Operand
---@param steps mf.Shape the axes of the sequences, and then the scanned one
---@return mf.Tensor
---@return mf.Shape
local function spread(start, steps)
  start = type(start) == "number" and ir.constant("float", {}, start) or start --[[@as mf.Tensor]]
  local own, sequence_axes = start.shape, 0
  if tensor.is_count(own[1]) then
    sequence_axes = #steps - 1
    for at = 1, math.max(sequence_axes, 1) do
      if own[at] ~= steps[at] or sequence_axes == 0 then
        check.fail("scan: a start must have widths alone, or begin with the axes before the scanned one; got %s", start)
      end
    end
    start = start:unsqueeze(sequence_axes)
  end
  return start, table.move(own, sequence_axes + 1, #own, #steps + 1, { table.unpack(steps) })
end

---Runs `body(x, old states...)` along an axis of x. It returns the new states, and so does this, for every step.
---@param axis mf.Axis
---@param starts mf.Operand|mf.Operand[] the states before the first step: widths alone, or a row for each sequence
---@param body fun(x: mf.Tensor, ...: mf.Tensor): mf.Tensor, ...
---@param settings? { reverse?: boolean }
---@return mf.Tensor ...
function Tensor:scan(axis, starts, body, settings)
  ---@cast settings -?
  local at = tensor.position("scan", self, axis)
  local reverse = settings.reverse
  starts = type(starts) == "table" and starts or { starts }

  local steps = { table.unpack(self.shape, 1, at + 1) }
  local is_first = ir.iota(steps, at):eq(reverse and tensor.extent(steps[at + 1], at + 1) - 1 or 0)
  local previous, old = {}, {}
  for n, given in ipairs(starts) do
    local start, shape = spread(given, steps)
    local first = is_first
    while first:dim() < #shape do
      first = first:unsqueeze(-1)
    end
    previous[n] = ir.previous(shape, at, reverse)
    old[n] = maps.where(first, start, previous[n])
  end

  local new = table.pack(body(self, table.unpack(old)))
  for n = 1, #starts do
    ir.tie(previous[n], tensor.check(("scan: the body's result %d"):format(n), new[n]))
  end
  ir.check_scans()
  return table.unpack(new, 1, new.n)
end

---A scan's states are floats, so an integer's two halves are added apart, and the lower carries into the upper.
local function add_up_integers(x, at)
  local HALF = 65536
  local old_low, old_high = ir.previous(x.shape, at, false), ir.previous(x.shape, at, false)
  local uncarried = old_low + (x % HALF):float()
  local carry = uncarried:ge(HALF):float()
  local low, high =
    uncarried - carry * HALF, old_high + ir.map("shift_right", x, ir.constant("int", {}, 16)):float() + carry
  ir.tie(old_low, low)
  ir.tie(old_high, high)
  return ir.map("checked_fit", high:int() * HALF + low:int(), high * HALF + low)
end

local function add_up_floats(x, at)
  local before = ir.previous(x.shape, at, false)
  local total = before + x
  ir.tie(before, total)
  return ir.map("copy", total) -- so that mf.grad can tell it from the state
end

---The running sum along an axis, which may be ragged.
---@param axis mf.Axis
---@return mf.Tensor
function Tensor:cumsum(axis)
  local at = tensor.position_of_rows("cumsum", self, axis)
  local totals = (self.dtype == "int" and add_up_integers or add_up_floats)(self, at)
  ir.check_scans()
  return totals
end

signature.enforce(Tensor, {
  cumsum = { is.tensor "x", is.axis "axis|dim" },
  scan = {
    is.tensor "x",
    is.axis "axis|dim",
    is.one_or_more(is.operand, "a tensor, a number or a list of them") "starts",
    is.callback "body",
    settings = { is.boolean("reverse", false) },
  },
})
