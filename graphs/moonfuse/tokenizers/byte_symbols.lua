-- A byte-level vocabulary spells each byte as a visible character: itself if it is one, and otherwise the next from
-- U+0100.
local byte_symbols = { of_byte = {} }

local bytes, next_spare = {}, 0x100
for byte = 0, 255 do
  local is_visible = byte > 32 and byte < 127 or byte > 160 and byte ~= 173
  local symbol = utf8.char(is_visible and byte or next_spare)
  byte_symbols.of_byte[byte], bytes[symbol] = symbol, string.char(byte)
  next_spare = next_spare + (is_visible and 0 or 1)
end

---@param piece string
---@return string
function byte_symbols.decode(piece)
  return (piece:gsub(utf8.charpattern, bytes))
end

return byte_symbols
