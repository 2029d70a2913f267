-- Draws a language model's next token, by temperature, top-k and top-p.
local mf = require "moonfuse"

---`uniform` has a random number from [0, 1) for each of an example's rows that draws. A greedy example has none, and
---so sorts nothing.
---@param logits mf.Tensor [batch, asked, vocab]
---@return mf.Tensor [batch, draws]
return function(logits)
  local batch, asked = logits:size(0), logits:size(1) ---@cast batch mf.Count
  local draws = mf.ragged("draws", batch, 1)
  local function for_each_draw(input)
    return input:unsqueeze(-1):unsqueeze(-1)
  end
  local temperature = for_each_draw(mf.input("temperature", { batch }))
  local top_k, top_p = for_each_draw(mf.indices("top_k", { batch })), for_each_draw(mf.input("top_p", { batch }))

  local row = mf.iota(draws):minimum(mf.size_of(asked):unsqueeze(-1) - 1)
  local sorted, tokens = logits:gather(1, row):sort(-1, true)
  local rank = mf.iota(logits:size(-1))
  local scaled = (sorted - sorted:slice(-1, 0, 1)) / temperature:maximum(1e-6)
  local weights = mf.where(top_k:le(0) + rank:lt(top_k), scaled:exp(), 0)

  -- A token stays if those before it have less than top_p of the weight, as the likeliest always does.
  local through = weights:cumsum(-1)
  local stays = weights:gt(0) * (through - weights):lt(top_p * through:slice(-1, -1))
  local target = mf.input("uniform", { batch, draws }):unsqueeze(-1) * mf.where(stays, through, 0):max(-1, true)
  return tokens:gather(-1, through:slice(-1, 0, -1):lt(target):sum(-1))
end
