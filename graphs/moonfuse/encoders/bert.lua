-- BERT (Devlin et al., 2019).
local blocks = require "moonfuse.encoders.blocks"
local nn = require "moonfuse.nn"

---@param input mf.EncoderInput
---@param option mf.BertOptions
local function embed(input, option)
  local segments = blocks.embedding("token_type", option.segments, option)
  local positions = blocks.embedding("position", option.first_position + option.positions, option)
  local sum = input.words(blocks.embedding("word", option.vocab, option))
    + (input.segment and option.segments > 1 and segments(input.segment) or segments.weight:select(0, 0))
    + positions(input.places + option.first_position)
  return nn.dropout(blocks.norm("embeddings.LayerNorm", sum, option), option.hidden_dropout)
end

---@param option mf.BertOptions
local function add_and_norm(name, x, branch, option)
  local sum = x + nn.dropout(blocks.dense(name .. ".dense", option.hidden, branch), option.hidden_dropout)
  return blocks.norm(name .. ".LayerNorm", sum, option)
end

---@param input mf.EncoderInput
---@param option mf.BertOptions
local function layer(number, x, input, option)
  local name = "encoder.layer." .. number
  local function heads(part)
    return blocks.heads(blocks.dense(name .. ".attention.self." .. part, option.hidden, x), option)
  end
  local mixed, attention = blocks.attend(heads "query", heads "key", heads "value", option, input.mask)
  x = add_and_norm(name .. ".attention.output", x, mixed, option)
  local inner = blocks.dense(name .. ".intermediate.dense", option.inner, x):gelu()
  return { states = add_and_norm(name .. ".output", x, inner, option), attention = attention }
end

---@type mf.EncoderFamily
return {
  sizes = {
    vocab = { "vocab_size", 30522 },
    hidden = { "hidden_size", 768 },
    heads = { "num_attention_heads", 12 },
    inner = { "intermediate_size", 3072 },
    positions = { "max_position_embeddings", 512 },
    segments = { "type_vocab_size", 2 },
    layers = { "num_hidden_layers", 12 },
  },
  rates = {
    norm_eps = { "layer_norm_eps", 1e-12 },
    hidden_dropout = { "hidden_dropout_prob", 0.1 },
    attention_dropout = { "attention_probs_dropout_prob", 0.1 },
  },
  implemented = { hidden_act = { "gelu", "gelu_python" } },
  tokenizer_class = "BertTokenizer",
  embed = embed,
  layer = layer,
}
