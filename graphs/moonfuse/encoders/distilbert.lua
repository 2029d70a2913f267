-- DistilBERT (Sanh et al., 2019): BERT with no segments, and no dropout after attention.
local blocks = require "moonfuse.encoders.blocks"
local nn = require "moonfuse.nn"

---@param input mf.EncoderInput
---@param option mf.BertOptions
local function embed(input, option)
  local sum = input.words(blocks.embedding("word", option.vocab, option))
    + blocks.embedding("position", option.positions, option)(input.places)
  return nn.dropout(blocks.norm("embeddings.LayerNorm", sum, option), option.hidden_dropout)
end

---@param input mf.EncoderInput
---@param option mf.BertOptions
local function layer(number, x, input, option)
  local name = "transformer.layer." .. number
  local function heads(part)
    return blocks.heads(blocks.dense(name .. ".attention." .. part, option.hidden, x), option)
  end
  local mixed, attention = blocks.attend(heads "q_lin", heads "k_lin", heads "v_lin", option, input.mask)
  x =
    blocks.norm(name .. ".sa_layer_norm", x + blocks.dense(name .. ".attention.out_lin", option.hidden, mixed), option)
  local inner = blocks.dense(name .. ".ffn.lin1", option.inner, x):gelu()
  local branch = nn.dropout(blocks.dense(name .. ".ffn.lin2", option.hidden, inner), option.hidden_dropout)
  return { states = blocks.norm(name .. ".output_layer_norm", x + branch, option), attention = attention }
end

---@type mf.EncoderFamily
return {
  sizes = {
    vocab = { "vocab_size", 30522 },
    hidden = { "dim", 768 },
    heads = { "n_heads", 12 },
    inner = { "hidden_dim", 3072 },
    positions = { "max_position_embeddings", 512 },
    layers = { "n_layers", 6 },
  },
  rates = { hidden_dropout = { "dropout", 0.1 }, attention_dropout = { "attention_dropout", 0.1 } },
  implemented = { activation = { "gelu", "gelu_python" } },
  tokenizer_class = "BertTokenizer",
  configure = function(options)
    options.model_type, options.norm_eps = "distilbert", 1e-12
  end,
  embed = embed,
  layer = layer,
}
