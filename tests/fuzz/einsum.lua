-- Tries the equation `given` on operands of the ranks that its terms suggest.
local mf = require "moonfuse"

local equation = mf.options({ given = "" }).given
local batch = mf.count "batch"
local axes = { batch, mf.ragged("length", batch), 2, 2, 1, 2, 2, 2 }
local operands = {}
for term in (equation:match "^[^-]*" .. ","):gmatch "(.-)," do
  local rank = math.min(#term:gsub("%.%.%.", "ab"):gsub("%s", ""), #axes)
  operands[#operands + 1] = mf.input("x" .. #operands, { table.unpack(axes, 1, rank) })
end

return mf.model { outputs = { y = mf.einsum(equation, table.unpack(operands)) } }
