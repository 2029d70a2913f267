-- Llama (Touvron et al., 2023): RMS norms, rotary positions, grouped-query attention and SwiGLU, with the names of
-- Hugging Face's LlamaForCausalLM.
local decoder = require "moonfuse.decoder"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = decoder.options {
  inner = 352,
  kv_heads = 2, -- the heads of keys and values, which the queries' share
  head_width = 32,
  theta = 10000.0, -- the base of the rotary positions
}
local text, small = decoder.text(option), mf.normal(0, 0.02)
assert(option.heads % option.kv_heads == 0, "kv_heads must divide heads")

local function linear(name, outputs, x)
  return nn.linear(name, outputs, { bias = false, init = small })(x)
end

local function norm(name, x)
  return nn.rms_norm(name, { eps = option.norm_eps })(x)
end

local function attend(name, x)
  local function heads(part, count)
    return linear(name .. part, count * option.head_width, x):reshape(x:size(0), x:size(1), count, -1)
  end
  local rotation = { base = option.theta, positions = text.positions:unsqueeze(-1) }
  local queries = nn.rotary(heads(".q_proj", option.heads), rotation)
  local keys = nn.rotary(heads(".k_proj", option.kv_heads), rotation)
  return linear(name .. ".o_proj", option.hidden, text:attend(name, queries, keys, heads(".v_proj", option.kv_heads)))
end

local function feed_forward(name, x)
  local gated = linear(name .. ".gate_proj", option.inner, x):silu() * linear(name .. ".up_proj", option.inner, x)
  return linear(name .. ".down_proj", option.hidden, gated)
end

local word = nn.embedding("model.embed_tokens", option.vocab, option.hidden, { init = small })

local x = word(text.ids)
for layer = 0, option.layers - 1 do
  local name = "model.layers." .. layer
  x = x + nn.dropout(attend(name .. ".self_attn", norm(name .. ".input_layernorm", x)), option.dropout)
  x = x + nn.dropout(feed_forward(name .. ".mlp", norm(name .. ".post_attention_layernorm", x)), option.dropout)
end

return text:model(norm("model.norm", x), word, decoder.pretrained "llama")
