-- One layer of attention on a long sequence. A query sees all the keys, those up to its own, or the last 128 of those.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local WIDTH, HEADS, WINDOW = 128, 2, 128
local option = mf.options { kind = { "full", "causal", "window" } }
local batch = mf.count("batch", 1)
local tokens = mf.ragged("length", batch, 2048)
local x = mf.input("x", { batch, tokens, WIDTH })

local function heads(name)
  return nn.linear(name, WIDTH)(x):reshape(batch, tokens, HEADS, -1):transpose(1, 2)
end

local position = mf.iota(tokens):unsqueeze(1) -- [batch, 1, tokens], for all the heads
local recent = position:unsqueeze(-2):gt(position:unsqueeze(-1) - WINDOW)
local settings = { causal = option.kind ~= "full", mask = option.kind == "window" and recent or nil }
local out = nn.attention(heads "q", heads "k", heads "v", settings)

return mf.model { outputs = { out = out }, loss = out:square():mean() }
