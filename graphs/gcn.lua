-- A graph convolutional network (Kipf and Welling, 2017), which labels the nodes of one graph. See docs/examples.md.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options { features = 64, hidden = 16, classes = 7, dropout = 0.5, rate = 0.01, weight_decay = 5e-4 }
local nodes, edges = mf.count("nodes", 3000), mf.count("edges", 10000)
local from, to = mf.indices("from", { edges }, { into = nodes }), mf.indices("to", { edges }, { into = nodes })

-- Each node is its own neighbour too, so no degree is 0.
local degree = 1 + mf.full({ edges }, 1):scatter_add(0, to, nodes)
local scale = degree:rsqrt():unsqueeze(-1)

-- D^-1/2 (A + I) D^-1/2 X W + b
local function convolve(name, width, x)
  local sent = scale * nn.linear(name, width, { bias = false })(nn.dropout(x, option.dropout))
  local received = sent + sent:gather(0, from):scatter_add(0, to, nodes)
  return scale * received + mf.parameter(name .. ".bias", { width }, 0)
end

local hidden = convolve("one", option.hidden, mf.input("x", { nodes, option.features })):relu()
local logits = convolve("two", option.classes, hidden)

-- The file's train_mask, dev_mask or test_mask says whose labels count.
local UNLABELLED = { ignore_index = -1 }
local label = mf.where(mf.indices("mask", { nodes }), mf.indices("label", { nodes }), UNLABELLED.ignore_index)

return mf.model {
  outputs = { class = logits:argmax(-1), logits = logits },
  loss = nn.cross_entropy(logits, label, UNLABELLED),
  metrics = { accuracy = mf.metric.accuracy(logits, label, UNLABELLED) },
  best = { highest = "accuracy" },
  optimizer = mf.adam { rate = option.rate, weight_decay = option.weight_decay },
  sizes = function(shapes, _, largest)
    return { features = shapes.x and shapes.x[2], classes = 1 + math.max(largest.label or largest.train_label or 1, 1) }
  end,
  epochs = 200,
  batch = "all",
}
