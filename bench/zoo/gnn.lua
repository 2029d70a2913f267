-- Two layers of a graph convolutional network (Kipf and Welling, 2017) or of a graph attention network (Velickovic et
-- al., 2018). The edges must include each node's self-loop.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options { kind = { "gcn", "gat" }, inputs = 128, hidden = 64, heads = 8, classes = 40 }
local nodes, edges = mf.count("nodes", 10000), mf.count("edges", 110000)
local from, to = mf.indices("from", { edges }, { into = nodes }), mf.indices("to", { edges }, { into = nodes })

local function convolve(name, width, x)
  local scale = mf.full({ edges }, 1):scatter_add(0, to, nodes):rsqrt():unsqueeze(-1)
  return scale * (scale * nn.linear(name, width)(x)):gather(0, from):scatter_add(0, to, nodes)
end

local function attend(name, width, x, heads)
  local values = nn.linear(name, width)(x):reshape(nodes, heads, -1)
  local function score(side, ends)
    return (values * mf.parameter(name .. side, { heads, math.floor(width / heads) })):sum(-1):gather(0, ends)
  end
  local weights = nn.softmax_within((score("_from", from) + score("_to", to)):leaky_relu(0.2), to, nodes)
  return (weights:unsqueeze(-1) * values:gather(0, from)):scatter_add(0, to, nodes):flatten(1, 2)
end

local layer = option.kind == "gcn" and convolve or attend
local hidden = layer("one", option.hidden, mf.input("x", { nodes, option.inputs }), option.heads):relu()
local logits = layer("two", option.classes, hidden, 1)
local label = mf.indices("label", { nodes })

return mf.model {
  outputs = { logits = logits },
  loss = nn.cross_entropy(logits, label),
  metrics = { accuracy = mf.metric.accuracy(logits, label) },
}
