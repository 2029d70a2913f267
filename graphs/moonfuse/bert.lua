-- Pretrained encoders of BERT's kind, on ragged batches. A model's config.json chooses which: see encoders/.
local blocks = require "moonfuse.encoders.blocks"
local families = require "moonfuse.encoders.families"
local is = require "moonfuse.kinds"
local mf = require "moonfuse"
local signature = require "moonfuse.signature"

local bert = { pretrained = require "moonfuse.encoders.files" }

---@class mf.BertOptions
---@field model_type string
---@field vocab integer
---@field hidden integer
---@field heads integer
---@field inner integer
---@field positions integer the most tokens of a text
---@field first_position integer the row of the first, in the table of positions
---@field segments integer
---@field layers integer how many to keep, from the first
---@field norm_eps number
---@field hidden_dropout number
---@field attention_dropout number
---@field local_attention integer of ModernBERT, as are the next three: the width of the window that a token sees
---@field global_every integer one layer in this many sees the whole text
---@field global_theta number the base of those layers' rotary positions
---@field local_theta number

---Declares a graph's own options together with the encoder's, so that its recipes can set both. A pretrained
---model's config.json sets the encoder's.
---@param own table<string, any>
---@return table<string, any>
function bert.options(own)
  local defaults = {
    model_type = { "bert", "distilbert", "roberta", "modernbert" },
    vocab = 30522,
    hidden = 768,
    heads = 12,
    inner = 3072,
    positions = 512,
    first_position = 0,
    segments = 2,
    layers = 12,
    norm_eps = 1e-12,
    hidden_dropout = 0.1,
    attention_dropout = 0.1,
    local_attention = 128,
    global_every = 3,
    global_theta = 160000.0,
    local_theta = 10000.0,
  }
  for key, value in pairs(own) do
    defaults[key] = value
  end
  return mf.options(defaults)
end

---The last layer's states, [batch, tokens, hidden].
---@param ids mf.Tensor [batch, tokens]
---@param segment? mf.Tensor the same; all 0 if left out
---@param option mf.BertOptions
---@return mf.Tensor
function bert.encode(ids, segment, option)
  local layers = families[option.model_type].run(ids, segment, option)
  return layers[#layers].states
end

---As `encode`, but gives every layer's results.
---@param ids mf.Tensor
---@param segment? mf.Tensor
---@param option mf.BertOptions
---@return mf.Tensor[] hidden_states the embeddings, and then each layer's states
---@return mf.Tensor[] attentions each layer's weights before dropout, [batch, heads, tokens, tokens]
function bert.layers(ids, segment, option)
  local hidden_states, attentions = {}, {}
  for at, layer in ipairs(families[option.model_type].run(ids, segment, option)) do
    hidden_states[at], attentions[#attentions + 1] = layer.states, layer.attention and layer.attention()
  end
  return hidden_states, attentions
end

---The pooled output, [batch, hidden], from the state of [CLS].
---@param states mf.Tensor
---@return mf.Tensor
function bert.pool(states)
  return blocks.dense("pooler.dense", states:size(-1) --[[@as integer]], states:select(1, 0)):tanh()
end

signature.enforce(bert, {
  options = { is.table "own" },
  encode = { is.tensor "ids", is.tensor "segment?", is.table "option" },
  layers = { is.tensor "ids", is.tensor "segment?", is.table "option" },
  pool = { is.tensor "states" },
  pretrained = { is.string "default?", settings = { is.boolean("lower_case", false) } },
})

return bert
