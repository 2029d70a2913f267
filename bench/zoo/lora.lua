-- LoRA (Hu et al., 2021) on BERT's queries and values.
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = bert.options { rank = 8, classes = 2 }
local batch = mf.count("batch", 8)
local tokens = mf.ragged("length", batch, 64)

local encode = nn.lora(bert.encode, {
  targets = { "*.query", "*.value" },
  rank = option.rank,
  alpha = 2 * option.rank,
  name = function(target, part) -- as in the PyTorch model that this is compared with
    return ("lora.%s_%s"):format(target:gsub("%.", "_"), part)
  end,
})
local states = encode(mf.indices("ids", { batch, tokens }), nil, option)
local logits = nn.linear("classify", option.classes)(states:select(tokens, 0))

return mf.model { outputs = { logits = logits }, loss = nn.cross_entropy(logits, mf.indices("label", { batch })) }
