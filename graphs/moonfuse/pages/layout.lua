-- Places the nodes of a small graph in the plane, so that their distances follow the lengths of the paths between
-- them. The method is stress majorization (Gansner, Koren and North, 2004). The same graph gives the same places.

local layout = {}

local ROUNDS = 150 -- a round figure, by which graphs of this size have settled
local GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))

---@class mf.Node
---@field neighbours mf.Node[]
---@field x? number in lengths of an edge
---@field y? number

---@param start mf.Node
---@return mf.Node[] nodes that it reaches, nearest first
---@return table<mf.Node, integer> distances
local function reach(start)
  local nodes, distances = { start }, { [start] = 0 }
  for _, node in ipairs(nodes) do
    for _, next_node in ipairs(node.neighbours) do
      if not distances[next_node] then
        nodes[#nodes + 1], distances[next_node] = next_node, distances[node] + 1
      end
    end
  end
  return nodes, distances
end

---Moves a node to the mean of where each other would have it. Near ones weigh most.
---@param node mf.Node
---@param nodes mf.Node[]
---@param distances table<mf.Node, integer>
local function settle(node, nodes, distances)
  local x, y, total = 0, 0, 0
  for _, other in ipairs(nodes) do
    if other ~= node then
      local dx, dy, wanted = node.x - other.x, node.y - other.y, distances[other]
      local stretch, weight = wanted / math.max(math.sqrt(dx * dx + dy * dy), 1e-9), wanted ^ -2
      x, y, total = x + weight * (other.x + stretch * dx), y + weight * (other.y + stretch * dy), total + weight
    end
  end
  node.x, node.y = x / total, y / total
end

---Turns the nodes about their centre, so that their longest axis runs down the page.
---@param nodes mf.Node[]
local function stand_upright(nodes)
  local x, y, xx, xy, yy = 0, 0, 0, 0, 0
  for _, node in ipairs(nodes) do
    x, y = x + node.x / #nodes, y + node.y / #nodes
  end
  for _, node in ipairs(nodes) do
    node.x, node.y = node.x - x, node.y - y
    xx, xy, yy = xx + node.x ^ 2, xy + node.x * node.y, yy + node.y ^ 2
  end
  local angle = math.pi / 2 - math.atan(2 * xy, xx - yy) / 2
  local cos, sin = math.cos(angle), math.sin(angle)
  for _, node in ipairs(nodes) do
    node.x, node.y = cos * node.x - sin * node.y, sin * node.x + cos * node.y
  end
end

---Sets the places of the nodes, each of which must have a neighbour.
---@param all mf.Node[]
---@return mf.Node[][] components each placed about the origin, largest first
function layout.components(all)
  local components, order = {}, {}
  for _, start in ipairs(all) do
    if not start.x then
      local nodes, distances = reach(start), {}
      for at, node in ipairs(nodes) do
        node.x, node.y = math.sqrt(at) * math.cos(at * GOLDEN_ANGLE), math.sqrt(at) * math.sin(at * GOLDEN_ANGLE)
        distances[node] = select(2, reach(node))
      end
      for at = 0, ROUNDS * #nodes - 1 do
        settle(nodes[at % #nodes + 1], nodes, distances[nodes[at % #nodes + 1]])
      end
      stand_upright(nodes)
      components[#components + 1], order[nodes] = nodes, #components
    end
  end
  table.sort(components, function(a, b)
    return #a > #b or #a == #b and order[a] < order[b]
  end)
  return components
end

return layout
