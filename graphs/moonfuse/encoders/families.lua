-- The encoders, by the `model_type` of their config.json.

---@alias mf.ConfigKey [string, number] the key of config.json that sets an option, and what a missing one means

---@class mf.EncoderFamily
---@field sizes table<string, mf.ConfigKey>
---@field rates table<string, mf.ConfigKey>
---@field implemented table<string, any[]> settings that would make it another function, and the values that do not
---@field configure? fun(options: table<string, any>, config: mf.Section) sets any other options
---@field tokenizer_class string unless the model's files name another
---@field embed fun(input: mf.EncoderInput, option: mf.BertOptions): mf.Tensor
---@field layer fun(number: integer, x: mf.Tensor, input: mf.EncoderInput, option: mf.BertOptions): mf.EncoderLayer

---@class mf.EncoderInput
---@field words fun(embedding: mf.Layer): mf.Tensor the tokens' vectors, given the encoder's table of them
---@field places mf.Tensor the tokens' positions, from 0
---@field segment? mf.Tensor
---@field mask? mf.Tensor [batch, 1, tokens, tokens], for attention

---@class mf.EncoderLayer
---@field states mf.Tensor
---@field attention? mf.AttentionWeights

---Makes a layer's weights, which few graphs want: those of the tokens at some places, or else of all.
---@alias mf.AttentionWeights fun(places?: mf.Tensor): mf.Tensor

---@type table<string, mf.EncoderFamily>
return {
  bert = require "moonfuse.encoders.bert",
  distilbert = require "moonfuse.encoders.distilbert",
  roberta = require "moonfuse.encoders.roberta",
  modernbert = require "moonfuse.encoders.modernbert",
}
