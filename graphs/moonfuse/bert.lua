-- Pretrained encoders of BERT's kind, on ragged batches. A model's config.json chooses which: see encoders/.
local blocks = require "moonfuse.encoders.blocks"
local families = require "moonfuse.encoders.families"
local is = require "moonfuse.kinds"
local leaves = require "moonfuse.leaves"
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

---@class mf.EncodeSettings
---@field embed? fun(embedding: mf.Layer): mf.Tensor gives the tokens' vectors, if they are not simply `embedding(ids)`
---@field window? integer each run of this many tokens is read as a text of its own
---@field trained_layers? integer only this many learn, from the last, unless that is all of them
---@field attention_from? mf.Tensor in `layers`: the places of the tokens whose attention is wanted, [batch, rows]

---Lets a token see only its own window. That implies the test of distance, which lets attention skip the far tiles.
---@param places mf.Tensor
---@param window integer
---@return mf.Tensor
local function window_mask(places, window)
  local start = (places - places % window):unsqueeze(1):unsqueeze(-1)
  local offset = places:unsqueeze(1):unsqueeze(-2) - start
  return blocks.distances(places):lt(window) * offset:ge(0) * offset:lt(window)
end

---@param settings mf.EncodeSettings
---@return mf.EncoderInput
local function input_of(ids, segment, settings)
  local places, window = mf.iota(ids:size(1)), settings.window
  return {
    words = settings.embed or function(embedding)
      return embedding(ids)
    end,
    places = window and places % window or places,
    segment = segment,
    mask = window and window_mask(places, window),
  }
end

---@param option mf.BertOptions
---@param settings mf.EncodeSettings
---@return mf.EncoderLayer[] layers the embeddings first
local function run(ids, segment, option, settings)
  local family, input, layers = families[option.model_type], input_of(ids, segment, settings), {}
  local frozen_layers = option.layers - (settings.trained_layers or option.layers)
  for number = 0, option.layers do
    local declared = leaves.parameters_from(function()
      layers[number + 1] = number == 0 and { states = family.embed(input, option) }
        or family.layer(number - 1, layers[number].states, input, option)
    end)
    local is_frozen = frozen_layers > 0 and number <= frozen_layers
    for _, parameter in ipairs(is_frozen and declared or {}) do
      parameter:freeze()
    end
  end
  return layers
end

---The last layer's states, [batch, tokens, hidden].
---@param ids mf.Tensor [batch, tokens]
---@param segment? mf.Tensor the same; all 0 if left out
---@param option mf.BertOptions
---@param settings? mf.EncodeSettings
---@return mf.Tensor
function bert.encode(ids, segment, option, settings)
  ---@cast settings -?
  local layers = run(ids, segment, option, settings)
  return layers[#layers].states
end

---As `encode`, but gives every layer's results.
---@param ids mf.Tensor
---@param segment? mf.Tensor
---@param option mf.BertOptions
---@param settings? mf.EncodeSettings
---@return mf.Tensor[] hidden_states the embeddings, and then each layer's states
---@return mf.Tensor[] attentions each layer's weights before dropout, [batch, heads, tokens or rows, tokens]
function bert.layers(ids, segment, option, settings)
  ---@cast settings -?
  local hidden_states, attentions = {}, {}
  for at, layer in ipairs(run(ids, segment, option, settings)) do
    hidden_states[at] = layer.states
    attentions[#attentions + 1] = layer.attention and layer.attention(settings.attention_from)
  end
  return hidden_states, attentions
end

---The pooled output, [batch, hidden], from the state of [CLS].
---@param states mf.Tensor
---@return mf.Tensor
function bert.pool(states)
  return blocks.dense("pooler.dense", states:size(-1) --[[@as integer]], states:select(1, 0)):tanh()
end

local TEXT = { is.tensor "ids", is.tensor "segment?", is.table "option" }
local SETTINGS = { is.callback "embed?", is.positive "window?", is.width "trained_layers?" }

signature.enforce(bert, {
  options = { is.table "own" },
  encode = { settings = SETTINGS, table.unpack(TEXT) },
  layers = { settings = signature.join(SETTINGS, { is.tensor "attention_from?" }), table.unpack(TEXT) },
  pool = { is.tensor "states" },
  pretrained = { is.string "default?", settings = { is.boolean("lower_case", false) } },
})

return bert
