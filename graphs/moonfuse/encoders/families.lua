-- The encoders, by the `model_type` of their config.json.

---@alias mf.ConfigKey [string, number] the key of config.json that sets an option, and what a missing one means

---@class mf.EncoderFamily
---@field sizes table<string, mf.ConfigKey>
---@field rates table<string, mf.ConfigKey>
---@field implemented table<string, any[]> settings that would make it another function, and the values that do not
---@field configure? fun(options: table<string, any>, config: mf.Section) sets any other options
---@field tokenizer_class string unless the model's files name another
---@field run fun(ids: mf.Tensor, segment: mf.Tensor?, option: mf.BertOptions): mf.EncoderLayer[] the embeddings first

---@class mf.EncoderLayer
---@field states mf.Tensor
---@field attention? fun(): mf.Tensor makes its weights, which few graphs want

---@type table<string, mf.EncoderFamily>
return {
  bert = require "moonfuse.encoders.bert",
  distilbert = require "moonfuse.encoders.distilbert",
  roberta = require "moonfuse.encoders.roberta",
  modernbert = require "moonfuse.encoders.modernbert",
}
