-- Biaffine scoring of spans, for named entities (Yu, Bohnet and Poesio, 2020).
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options { inputs = 256, width = 150, labels = 8 }
local batch = mf.count("batch", 16)
local tokens = mf.ragged("length", batch, 40)
local states = mf.input("states", { batch, tokens, option.inputs })

local function boundary(name) -- its last element is 1, which gives the form its linear terms
  return nn.linear(name, option.width)(states):gelu():pad({ 0, 1 }, { value = 1 })
end

local form = mf.parameter("U", { option.labels, option.width + 1, option.width + 1 })
local logits = mf.einsum("bsi,lij,bej->bsel", boundary "first", form, boundary "last")
-- A span that ends before it starts gets the label -1.
local label = (mf.indices("label", { batch, tokens, tokens }) + 1):triu() - 1

return mf.model { outputs = { logits = logits }, loss = nn.cross_entropy(logits, label, { ignore_index = -1 }) }
