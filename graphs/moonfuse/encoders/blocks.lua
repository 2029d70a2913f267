-- The layers that the encoders share. Each parameter has the name that transformers gives it, after "bert.".
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local blocks = {}

local INIT = mf.normal(0, 0.02)

---@param name string
---@param width integer
---@param x mf.Tensor
---@param has_bias? boolean true unless given
---@return mf.Tensor
function blocks.dense(name, width, x, has_bias)
  local settings = has_bias == false and { init = INIT, bias = false } or { init = INIT, bias_init = 0 }
  return nn.linear("bert." .. name, width, settings)(x)
end

---@param name string
---@param x mf.Tensor
---@param option mf.BertOptions
---@param has_bias? boolean true unless given
---@return mf.Tensor
function blocks.norm(name, x, option, has_bias)
  return nn.layer_norm("bert." .. name, { eps = option.norm_eps, bias = has_bias })(x)
end

---@param kind string
---@param rows integer
---@param option mf.BertOptions
---@return any layer
function blocks.embedding(kind, rows, option)
  return nn.embedding("bert.embeddings." .. kind .. "_embeddings", rows, option.hidden, { init = INIT })
end

---@param x mf.Tensor [batch, tokens, hidden]
---@param option mf.BertOptions
---@return mf.Tensor [batch, heads, tokens, hidden / heads]
function blocks.heads(x, option)
  return x:reshape(x:size(0), x:size(1), option.heads, -1):transpose(1, 2)
end

---How far each token lies from each other.
---@param places mf.Tensor [batch, tokens]
---@return mf.Tensor [batch, 1, tokens, tokens]
function blocks.distances(places)
  return (places:unsqueeze(1):unsqueeze(-1) - places:unsqueeze(1):unsqueeze(-2)):abs()
end

---Takes heads, and joins them again.
---@param queries mf.Tensor
---@param keys mf.Tensor
---@param values mf.Tensor
---@param option mf.BertOptions
---@param mask? mf.Tensor
---@return mf.Tensor mixed
---@return mf.AttentionWeights
function blocks.attend(queries, keys, values, option, mask)
  local function weights(places)
    local function rows(x)
      return places and x:transpose(1, 2):gather(1, places):transpose(1, 2) or x
    end
    return (rows(queries):matmul(keys:transpose()) * queries:size(-1) ^ -0.5):softmax(-1, mask and rows(mask))
  end
  local mixed = nn.attention(queries, keys, values, { mask = mask, dropout = option.attention_dropout })
  return mixed:transpose(1, 2):reshape(queries:size(0), queries:size(2), option.hidden), weights
end

return blocks
