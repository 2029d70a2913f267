-- A decoder in the style of Llama: RMS norms, rotary positions, grouped-query attention and SwiGLU.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options {
  vocab = 4096,
  width = 256,
  heads = 8,
  kv_heads = 2,
  inner = 688,
  layers = 2,
  length = 512,
  expand = false, -- whether each head of queries gets its own view of the keys
}
local batch = mf.count("batch", 2)
local tokens = mf.ragged("length", batch, option.length)
local head_width = option.width / option.heads

local function linear(name, outputs, x)
  return nn.linear(name, outputs, { bias = false })(x)
end

local function norm(name, x)
  return nn.rms_norm(name, { eps = 1e-6 })(x)
end

local function heads(name, count, x) -- [batch, kv_heads, count / kv_heads, tokens, head_width]
  local projected = linear(name, count * head_width, x)
  return projected:reshape(batch, tokens, option.kv_heads, -1, head_width):permute(0, 2, 3, 1, 4)
end

local function attend(name, x)
  local queries = nn.rotary(heads(name .. "q", option.heads, x))
  local keys = nn.rotary(heads(name .. "k", option.kv_heads, x))
  local values = heads(name .. "v", option.kv_heads, x)
  local mixed = nn.attention(queries, option.expand and keys:expand(queries.shape) or keys, values, { causal = true })
  return linear(name .. "o", option.width, mixed:permute(0, 3, 1, 2, 4):flatten(2, 4))
end

local function feed_forward(name, x)
  local gated = linear(name .. "gate", option.inner, x):silu() * linear(name .. "up", option.inner, x)
  return linear(name .. "down", option.width, gated)
end

local x = nn.embedding("embed", option.vocab, option.width)(mf.indices("ids", { batch, tokens }))
for layer = 0, option.layers - 1 do
  local name = ("layers.%d."):format(layer)
  x = x + attend(name, norm(name .. "norm1", x))
  x = x + feed_forward(name, norm(name .. "norm2", x))
end
local logits = linear("head", option.vocab, norm("norm", x))

return mf.model {
  outputs = { next = logits:select(tokens, -1) },
  loss = nn.cross_entropy(logits, mf.indices("target", { batch, tokens })),
}
