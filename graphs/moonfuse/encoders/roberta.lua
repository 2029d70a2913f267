-- RoBERTa (Liu et al., 2019): BERT's equations on byte-level BPE, with positions that start after the padding's id.
local bert = require "moonfuse.encoders.bert"
local model_files = require "moonfuse.model_files"
local text = require "moonfuse.text"

---@type mf.EncoderFamily
return {
  sizes = bert.sizes,
  rates = bert.rates,
  implemented = bert.implemented,
  tokenizer_class = "RobertaTokenizer",
  embed = bert.embed,
  layer = bert.layer,
  configure = function(options, config)
    local padding = model_files.get(config, "pad_token_id", "number", 1)
    if math.type(padding) ~= "integer" or padding < 0 or padding >= options.positions - 1 then
      text.fail(config.where, "its pad_token_id must be a whole number that leaves some of its positions for text")
    end
    options.model_type, options.first_position = "roberta", padding + 1
    options.vocab = config.fields.vocab_size or 50265
    options.positions = options.positions - options.first_position
  end,
}
