-- ModernBERT (Warner et al., 2024): norms before each branch, rotary positions, a gated GELU and no biases. Most layers
-- attend only to their neighbours.
local blocks = require "moonfuse.encoders.blocks"
local mf = require "moonfuse"
local model_files = require "moonfuse.model_files"
local nn = require "moonfuse.nn"
local text = require "moonfuse.text"

local get, part = model_files.get, model_files.part

---@param input mf.EncoderInput
---@param option mf.BertOptions
local function embed(input, option)
  local vectors = input.words(blocks.embedding("tok", option.vocab, option))
  return nn.dropout(blocks.norm("embeddings.norm", vectors, option, false), option.hidden_dropout)
end

---Rotary positions act only through their differences, so they need not start again in each window.
---@param input mf.EncoderInput
---@param option mf.BertOptions
local function attend(name, x, is_global, input, option)
  local queries, keys, values = blocks.dense(name .. ".Wqkv", 3 * option.hidden, x, false):chunk(3, -1)
  local function turned(projected)
    return nn.rotary(
      blocks.heads(projected, option),
      { base = is_global and option.global_theta or option.local_theta }
    )
  end
  local mask = input.mask
  if not is_global then
    local is_near = blocks.distances(mf.iota(x:size(1))):le(math.floor(option.local_attention / 2))
    mask = mask and mask * is_near or is_near
  end
  local mixed, attention = blocks.attend(turned(queries), turned(keys), blocks.heads(values, option), option, mask)
  return nn.dropout(blocks.dense(name .. ".Wo", option.hidden, mixed, false), option.attention_dropout), attention
end

---@param number integer from 0. The first layer has the embeddings' norm in place of its own, and the last one more
---@param input mf.EncoderInput
---@param option mf.BertOptions
local function layer(number, x, input, option)
  local name = "layers." .. number
  local normed = number > 0 and blocks.norm(name .. ".attn_norm", x, option, false) or x
  local branch, attention = attend(name .. ".attn", normed, number % option.global_every == 0, input, option)
  x = x + branch
  normed = blocks.norm(name .. ".mlp_norm", x, option, false)
  local inner, gate = blocks.dense(name .. ".mlp.Wi", 2 * option.inner, normed, false):chunk(2, -1)
  branch = blocks.dense(name .. ".mlp.Wo", option.hidden, nn.dropout(inner:gelu() * gate, option.hidden_dropout), false)
  x = x + branch
  return {
    states = number + 1 < option.layers and x or blocks.norm("final_norm", x, option, false),
    attention = attention,
  }
end

---Newer files list each layer's kind, and keep the bases of the rotary positions by kind.
---@param options table<string, any>
---@param config mf.Section
local function configure(options, config)
  local function theta(kind, older_key, default)
    local rope = part(part(config, "rope_parameters"), kind)
    model_files.require_one_of(rope, "rope_type", { "default" })
    return get(rope, "rope_theta", "number", get(config, older_key, "number", default)) + 0.0
  end
  options.model_type = "modernbert"
  options.global_theta = theta("full_attention", "global_rope_theta", 160000)
  options.local_theta = theta("sliding_attention", "local_rope_theta", 10000)
  for number, kind in ipairs(part(config, "layer_types").fields) do
    if kind ~= ((number - 1) % options.global_every == 0 and "full_attention" or "sliding_attention") then
      text.fail(config.where, "its layer_types do not follow its global_attn_every_n_layers, which is not implemented")
    end
  end
end

---@type mf.EncoderFamily
return {
  sizes = {
    vocab = { "vocab_size", 50368 },
    hidden = { "hidden_size", 768 },
    heads = { "num_attention_heads", 12 },
    inner = { "intermediate_size", 1152 },
    positions = { "max_position_embeddings", 8192 },
    layers = { "num_hidden_layers", 22 },
    local_attention = { "local_attention", 128 },
    global_every = { "global_attn_every_n_layers", 3 },
  },
  rates = {
    norm_eps = { "norm_eps", 1e-5 },
    hidden_dropout = { "mlp_dropout", 0 },
    attention_dropout = { "attention_dropout", 0 },
  },
  implemented = {
    hidden_activation = { "gelu", "gelu_python" },
    attention_bias = { false },
    mlp_bias = { false },
    norm_bias = { false },
    rope_scaling = { {} },
  },
  tokenizer_class = "PreTrainedTokenizerFast",
  configure = configure,
  embed = embed,
  layer = layer,
}
