-- BERT (Devlin et al., 2019).
local blocks = require "moonfuse.encoders.blocks"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

---@param option mf.BertOptions
local function embed(ids, segment, option)
  local segments = blocks.embedding("token_type", option.segments, option)
  local positions = blocks.embedding("position", option.first_position + option.positions, option)
  local sum = blocks.embedding("word", option.vocab, option)(ids)
    + (segment and option.segments > 1 and segments(segment) or segments.weight:select(0, 0))
    + positions(mf.iota(ids:size(1)) + option.first_position)
  return nn.dropout(blocks.norm("embeddings.LayerNorm", sum, option), option.hidden_dropout)
end

---@param option mf.BertOptions
local function add_and_norm(name, x, branch, option)
  local sum = x + nn.dropout(blocks.dense(name .. ".dense", option.hidden, branch), option.hidden_dropout)
  return blocks.norm(name .. ".LayerNorm", sum, option)
end

---@param option mf.BertOptions
local function layer(name, x, option)
  local function heads(part)
    return blocks.heads(blocks.dense(name .. ".attention.self." .. part, option.hidden, x), option)
  end
  local mixed, attention = blocks.attend(heads "query", heads "key", heads "value", option)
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
  run = function(ids, segment, option)
    local layers = { { states = embed(ids, segment, option) } }
    for number = 1, option.layers do
      layers[number + 1] = layer("encoder.layer." .. number - 1, layers[number].states, option)
    end
    return layers
  end,
}
