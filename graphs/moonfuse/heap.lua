-- A binary heap of numbers in a plain list, whose first item is the least.

local heap = {}

---@param items number[]
---@param value number
function heap.push(items, value)
  local at = #items + 1
  while at > 1 and items[math.floor(at / 2)] > value do
    items[at], at = items[math.floor(at / 2)], math.floor(at / 2)
  end
  items[at] = value
end

---@param items number[] not empty
---@return number least
function heap.pop(items)
  local least, value, at = items[1], table.remove(items), 1
  while items[at] do
    local child = items[2 * at + 1] and items[2 * at + 1] < items[2 * at] and 2 * at + 1 or 2 * at
    if not items[child] or value <= items[child] then
      items[at] = value
      break
    end
    items[at], at = items[child], child
  end
  return least
end

return heap
