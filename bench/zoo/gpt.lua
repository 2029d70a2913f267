-- GPT-2 (Radford et al., 2019), with the names and layouts of Hugging Face's GPT2LMHeadModel.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options {
  vocab = 4096,
  width = 256,
  heads = 4,
  layers = 4,
  positions = 128,
  dropout = 0.0,
  rate = 1e-3,
  recipe = { distilgpt2 = { vocab = 50257, width = 768, heads = 12, layers = 6, positions = 1024 } },
}
local batch = mf.count("batch", 8)
local tokens = mf.ragged("length", batch, 128)
local width, small = option.width, mf.normal(0, 0.02)

local function dense(name, outputs, x) -- GPT-2's weights are [inputs, outputs]
  local weight = mf.parameter(name .. ".weight", { x:size(-1), outputs }, small)
  return x:matmul(weight) + mf.parameter(name .. ".bias", { outputs }, 0)
end

local function heads(x)
  return x:reshape(batch, tokens, option.heads, -1):transpose(1, 2)
end

local function attend(name, x)
  local queries, keys, values = dense(name .. ".c_attn", 3 * width, x):split({ width, width, width }, -1)
  local mixed = nn.attention(heads(queries), heads(keys), heads(values), { causal = true, dropout = option.dropout })
  return dense(name .. ".c_proj", width, mixed:transpose(1, 2):flatten(2, 3))
end

local function feed_forward(name, x)
  return dense(name .. ".c_proj", width, dense(name .. ".c_fc", 4 * width, x):gelu "tanh")
end

local word = nn.embedding("transformer.wte", option.vocab, width, { init = small })
local position = nn.embedding("transformer.wpe", option.positions, width, { init = small })
local head = nn.linear("lm_head", option.vocab, { bias = false })
head.weight = word.weight

local x = nn.dropout(word(mf.indices("ids", { batch, tokens })) + position(mf.iota(tokens)), option.dropout)
for layer = 0, option.layers - 1 do
  local name = "transformer.h." .. layer
  x = x + nn.dropout(attend(name .. ".attn", nn.layer_norm(name .. ".ln_1")(x)), option.dropout)
  x = x + nn.dropout(feed_forward(name .. ".mlp", nn.layer_norm(name .. ".ln_2")(x)), option.dropout)
end
local logits = head(nn.layer_norm "transformer.ln_f"(x))

return mf.model {
  outputs = { next = logits:select(tokens, -1) },
  loss = nn.cross_entropy(logits, mf.indices("target", { batch, tokens })),
  optimizer = mf.adam { rate = option.rate },
}
