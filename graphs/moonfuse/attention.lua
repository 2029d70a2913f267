-- Scaled dot-product attention. The scores are written out here, and the compiler keeps them out of memory.
local check = require "moonfuse.check"
local dropout = require "moonfuse.dropout"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local masks = require "moonfuse.masks"
local mf = require "moonfuse"
local products = require "moonfuse.products"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---@class mf.AttentionSettings
---@field scale? mf.Operand of the scores; 1 / sqrt(width) unless given
---@field bias? mf.Tensor added to the scaled scores
---@field mask? mf.Tensor integers: 0 where a query may not see a key
---@field causal? boolean whether a query sees only the keys up to its own position
---@field dropout? number of the weights

local SCORES = "...qd,...kd->...qk"

---@param what string
---@param given mf.Tensor
---@param scores mf.Tensor
---@return mf.Tensor given
local function check_fit(what, given, scores)
  for back = 1, math.min(given:dim(), scores:dim()) do
    if given:size(-back) ~= 1 and given:size(-back) ~= scores:size(-back) then
      check.fail(
        "attention: the %s is %s, and must broadcast to %s; one for the keys alone needs :unsqueeze(-2)",
        what,
        given,
        scores
      )
    end
  end
  return given
end

---A matrix for each one of the scores, though several heads may share it.
---@param x mf.Tensor
---@param shape mf.Shape the scores'
---@return mf.Tensor
local function for_each_head(x, shape)
  local own = { table.unpack(shape) }
  own[#own - 1], own[#own] = x:size(-2), x:size(-1)
  return x:expand(own)
end

---Only a product of two such matrices can be taken a tile at a time.
---@param queries mf.Tensor
---@param keys mf.Tensor
---@return mf.Tensor
local function compare(queries, keys)
  local shape = products.contract("attention", SCORES, { queries, keys }).shape
  return products.contract("attention", SCORES, { for_each_head(queries, shape), for_each_head(keys, shape) })
end

---queries[..., Q, D], keys[..., K, D] and values[..., K, E] give [..., Q, E].
---@param queries mf.Tensor
---@param keys mf.Tensor
---@param values mf.Tensor
---@param settings? mf.AttentionSettings
---@return mf.Tensor
local function attention(queries, keys, values, settings)
  ---@cast settings -?
  local rate = settings.dropout --[[@as number]]
  local width = check.integer("attention: the last axis of the queries", queries:size(-1), 1)
  -- The gradient of a scale that learns would need every score, unless the queries take it.
  local scale = settings.scale or width ^ -0.5 ---@type any a number or a tensor
  local is_per_query = tensor.is(scale) and (scale:dim() == 0 or scale:size(-1) == 1)
  local scores = compare(is_per_query and queries * scale or queries, keys)
  scores = is_per_query and scores or scores * scale
  if settings.bias then
    if masks.is_mask(settings.bias) then
      check.fail "attention: the bias is added to the scores, and this is a mask; give it as `mask`, or write :float()"
    end
    scores = scores + check_fit("bias", settings.bias, scores)
  end
  if settings.mask then
    scores = mf.where(check_fit("mask", masks.checked(settings.mask), scores), scores, -math.huge)
  end
  local shape = scores.shape
  if settings.causal then
    scores = mf.where(ir.iota(shape, #shape - 1):le(ir.iota(shape, #shape - 2)), scores, -math.huge)
  end

  values = for_each_head(values, shape)
  local attended = ir.attend(scores, values)
  return rate == 0 and attended or mf.if_training(ir.attend(scores, values, dropout.mask(shape, rate)), attended)
end

return signature.define("attention", {
  is.floats "queries",
  is.floats "keys",
  is.floats "values",
  settings = {
    is.operand "scale?",
    is.tensor "bias?",
    is.mask "mask?",
    is.boolean("causal", false),
    is.fraction("dropout", 0),
  },
}, attention)
