-- Layers wide enough for a GPU's scans to have several warps a sequence, for its attention to need several panels,
-- and for a scatter's row to get many groups of terms.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local options = mf.options { hidden = 96, sequences = 3, length = 70 }
local batch = mf.count("batch", options.sequences)
local tokens = mf.ragged("length", batch, options.length)

local x = mf.parameter("table", { 3, 40 }, mf.normal(0, 1)):gather(0, mf.indices("ids", { batch, tokens }))
local states = nn.gru("upper", options.hidden)((nn.lstm("lower", options.hidden, { bidirectional = true })(x)))
local attended = nn.attention(states, states, states)
local turned = mf.parameter("turned", { 2, 128, 128 }, mf.normal(0, 0.1)) -- its columns are on both sides of its depth
attended = mf.einsum("btj,ojk->btok", nn.linear("widen", 128)(attended), turned)
return mf.model {
  outputs = { attended = attended },
  loss = (attended * attended):sum(),
  optimizer = mf.sgd { rate = 0.01 },
}
