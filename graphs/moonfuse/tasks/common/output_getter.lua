-- Takes a graph's scores from the outputs of one example.

local text = require "moonfuse.text"

---@param value any
---@param sizes integer[]
---@return boolean
local function has_sizes(value, sizes)
  for _, size in ipairs(sizes) do
    if type(value) ~= "table" or #value < size then
      return false
    elseif size == 0 then
      return true
    end
    value = value[1]
  end
  return type(value) == "number"
end

---Makes a function that gives the output of a name, and refuses a graph where that is missing or has another shape.
---Its `sizes` are the least that the task needs along each axis but the first, which counts examples.
---@param task string such as "the bag task"
---@param shape string such as "[bags, relations]", for the message
---@return fun(example: mf.Example, name: string, sizes: integer[]): any[]
return function(task, shape)
  return function(example, name, sizes)
    if not has_sizes(example[name], sizes) then
      text.fail(task, ('the graph needs an output "%s" of shape %s'):format(name, shape))
    end
    return example[name]
  end
end
