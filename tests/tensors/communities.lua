-- Its outputs are a graph with planted communities, for graphs/gcn.lua. A node's own features say little of its
-- community, and most of its edges stay within it. The last node has no edges.
local mf = require "moonfuse"

local option = mf.options { nodes = 240, classes = 3, degree = 6, scrambles = false }
local FEATURES, SPLITS = 12, { "train", "dev", "test", "test" }

local function community(node)
  return node % option.classes
end

local from, to = {}, {}
while #from < 2 * option.degree * option.nodes do
  local one, other = math.random(0, option.nodes - 2), math.random(0, option.nodes - 2)
  if one ~= other and (community(one) == community(other) or math.random() < 0.05) then
    table.move({ one, other }, 1, 2, #from + 1, from)
    table.move({ other, one }, 1, 2, #to + 1, to)
  end
end

local columns = { from = from, to = to, x = {}, label = {}, train_mask = {}, dev_mask = {}, test_mask = {} }
for node = 0, option.nodes - 1 do
  local x, split = {}, SPLITS[node % #SPLITS + 1]
  for feature = 1, FEATURES do
    x[feature] = math.random() - 0.5 + (community(feature) == community(node) and 0.15 or 0)
  end
  table.insert(columns.x, x)
  table.insert(columns.label, option.scrambles and split == "test" and -5 or community(node))
  for _, name in ipairs { "train", "dev", "test" } do
    table.insert(columns[name .. "_mask"], name == split and 1 or 0)
  end
end

local outputs = {}
for name, values in pairs(columns) do
  outputs[name] = values[1] and mf.tensor(values) or mf.full({ 0 }, 0):int()
end
return mf.model { outputs = outputs }
