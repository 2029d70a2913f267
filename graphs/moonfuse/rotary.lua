-- Rotary positions (Su et al., 2021).
local check = require "moonfuse.check"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local mf = require "moonfuse"
local signature = require "moonfuse.signature"

---@class mf.RotarySettings
---@field base? number the longest wavelength over 2 pi, nearly; 10000 unless given
---@field interleaved? boolean whether neighbouring channels make a pair, and not one from each half
---@field positions? mf.Tensor which broadcast to x without its last axis; 0, 1, 2, ... unless given

---0, 1, 2, ... along the tokens, with width 1 along every axis that need not be there.
local function token_numbers(x)
  local shape, tokens = x.shape, x:size(-2)
  for at = 1, #shape do
    local is_needed = at == #shape - 1 or at == 1 and type(tokens) ~= "number" and tokens.parent
    shape[at] = is_needed and shape[at] or 1
  end
  return ir.iota(shape, #shape - 2)
end

local function angles(x, pairs_count, settings)
  local frequencies = {}
  for pair = 1, pairs_count do
    frequencies[pair] = settings.base ^ ((1 - pair) / pairs_count)
  end
  local positions = settings.positions and settings.positions:unsqueeze(-1) or token_numbers(x)
  return positions:float() * mf.tensor(frequencies)
end

---Turns each pair of channels of x[..., tokens, width] by an angle that grows with its token's position.
---@param x mf.Tensor
---@param settings? mf.RotarySettings
---@return mf.Tensor
local function rotary(x, settings)
  ---@cast settings -?
  local width = x:dim() > 1 and x:size(-1) ---@type any
  if type(width) ~= "number" or width == 0 or width % 2 ~= 0 then
    check.fail("rotary: it takes tokens and then an even width, not %s", x)
  end
  local angle = angles(x, width / 2, settings)
  local cos, sin = angle:cos(), angle:sin()
  if settings.interleaved then
    local a, b = x:slice(-1, 0, width, 2), x:slice(-1, 1, width, 2)
    return mf.stack({ a * cos - b * sin, b * cos + a * sin }, -1):flatten(-2, -1)
  end
  local a, b = x:chunk(2, -1)
  return mf.concat({ a * cos - b * sin, b * cos + a * sin }, -1)
end

return signature.define("rotary", {
  is.floats "x",
  settings = { is.between(1)("base", 10000), is.boolean("interleaved", false), is.tensor "positions?" },
}, rotary)
