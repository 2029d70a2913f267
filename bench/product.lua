-- One matrix product, in any of its three layouts, for bench/run products.
local mf = require "moonfuse"

local option = mf.options { rows = 512, depth = 512, columns = 512, equation = "mk,kn->mn" }
local widths = { m = option.rows, k = option.depth, n = option.columns }

---@param name string
---@param labels string
---@return mf.Tensor
local function matrix(name, labels)
  return mf.input(name, { widths[labels:sub(1, 1)], widths[labels:sub(2, 2)] })
end

local left, right = option.equation:match "^(%a%a),(%a%a)"
return mf.model { outputs = { product = mf.einsum(option.equation, matrix("left", left), matrix("right", right)) } }
