---A new table with the same keys and values.
---@generic T: table
---@param original T
---@return T
return function(original)
  local copy = {}
  for key, value in pairs(original) do
    copy[key] = value
  end
  return copy
end
