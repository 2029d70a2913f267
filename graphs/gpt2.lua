-- GPT-2 (Radford et al., 2019), with the names and layouts of Hugging Face's GPT2LMHeadModel.
local decoder = require "moonfuse.decoder"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = decoder.options {}
local text, hidden, small = decoder.text(option), option.hidden, mf.normal(0, 0.02)
assert(hidden % option.heads == 0, "heads must divide hidden")

local function dense(name, outputs, x) -- its weights are [inputs, outputs]
  local weight = mf.parameter(name .. ".weight", { x:size(-1), outputs }, small)
  return x:matmul(weight) + mf.parameter(name .. ".bias", { outputs }, 0)
end

local function norm(name, x)
  return nn.layer_norm(name, { eps = option.norm_eps })(x)
end

local function attend(name, x)
  local joined = dense(name .. ".c_attn", 3 * hidden, x):reshape(x:size(0), x:size(1), 3 * option.heads, -1)
  return dense(name .. ".c_proj", hidden, text:attend(name, joined:chunk(3, 2)))
end

local function feed_forward(name, x)
  return dense(name .. ".c_proj", hidden, dense(name .. ".c_fc", option.inner, x):gelu "tanh")
end

local word = nn.embedding("transformer.wte", option.vocab, hidden, { init = small })
local position = nn.embedding("transformer.wpe", option.positions, hidden, { init = small })

local x = nn.dropout(word(text.ids) + position(text.positions), option.dropout)
for layer = 0, option.layers - 1 do
  local name = "transformer.h." .. layer
  x = x + nn.dropout(attend(name .. ".attn", norm(name .. ".ln_1", x)), option.dropout)
  x = x + nn.dropout(feed_forward(name .. ".mlp", norm(name .. ".ln_2", x)), option.dropout)
end

return text:model(norm("transformer.ln_f", x), word, decoder.pretrained "gpt2")
