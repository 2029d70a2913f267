-- What language models share: their inputs, attention through a cache of keys and values, and the choice of a token.
--
-- In training an example is a whole window. In inference it is the next few tokens of a text whose earlier ones are in
-- the cache, so one program reads prompts, generates and scores. A part that is not wanted has no rows, and is free.
local is = require "moonfuse.kinds"
local leaves = require "moonfuse.leaves"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local sample = require "moonfuse.decoders.sampling"
local signature = require "moonfuse.signature"

local decoder = {}

---Declares a graph's own options together with those that every language model has.
---@param own table<string, any>
---@return table<string, any>
function decoder.options(own)
  local defaults = {
    vocab = 256,
    hidden = 128,
    heads = 4,
    inner = 512,
    layers = 4,
    positions = 128, -- the most tokens that it sees at once
    norm_eps = 1e-5,
    tied = true, -- whether the output layer is the table of words
    dropout = 0.0,
    window = 256, -- the tokens of a training example, up to `positions`
    cache_rows = 8192, -- the tokens that the texts of a batch may hold together, and at least `positions`
    rate = 3e-3,
    warmup = 0.05, -- a share of the run, or a number of steps
    weight_decay = 0.1,
    clip_norm = 1.0,
    recipe = {
      -- For `check`, whose interpreter is slow.
      small = { vocab = 50, hidden = 24, inner = 21, layers = 2, positions = 16, cache_rows = 64 },
      -- The task chooses it for a pretrained model.
      fine_tune = { rate = 5e-5, weight_decay = 0.01 },
    },
  }
  for key, value in pairs(own) do
    defaults[key] = value
  end
  return mf.options(defaults)
end

---@class mf.DecoderText
---@field ids mf.Tensor [batch, tokens]
---@field positions mf.Tensor the same
---@field package option table<string, any>
---@field package past mf.Tensor [batch, 1]: how many tokens of the text came before these
---@field package new_rows mf.Tensor [batch, tokens]: their rows of the caches
---@field package seen_rows mf.Tensor [batch, seen]: the rows of those and these
local Text = {}
Text.__index = Text

---@param option table<string, any>
---@return integer
local function capacity_of(option)
  return math.max(option.cache_rows, option.positions)
end

---Declares the inputs. Only the random ones of `bench` and `check` ever reach the bounds.
---@param option table<string, any>
---@return mf.DecoderText
function decoder.text(option)
  local batch, typical = mf.count("batch", 8), math.min(option.window, option.positions)
  local tokens, seen = mf.ragged("length", batch, typical, { nonempty = true }), mf.ragged("seen", batch, typical)
  local past = (mf.size_of(seen) - mf.size_of(tokens)):maximum(0):unsqueeze(-1)
  local first_row = mf.indices("first_row", { batch }):unsqueeze(-1)
  local positions = mf.if_training(mf.iota(tokens), mf.iota(tokens) + past)
  return setmetatable({
    option = option,
    ids = mf.indices("ids", { batch, tokens }),
    positions = positions:minimum(option.positions - 1),
    past = past,
    new_rows = (first_row + past + mf.iota(tokens)):minimum(capacity_of(option) - 1),
    seen_rows = (first_row + mf.iota(seen)):minimum(capacity_of(option) - 1),
  }, Text)
end

---Puts x[batch, tokens, heads, width] after the rows of the earlier tokens, and keeps it for the later ones.
---@package
---@param name string
---@param x mf.Tensor
---@return mf.Tensor
function Text:remember(name, x)
  local cache = mf.cache(name, { capacity_of(self.option), x:size(2), x:size(3) })
  cache:write_rows(self.new_rows, x)
  local place = mf.iota(self.seen_rows:size(1)) - self.past
  local last = mf.size_of(x:size(1)):unsqueeze(-1) - 1
  local own = x:gather(1, place:maximum(0):minimum(last))
  return mf.where(place:ge(0):unsqueeze(-1):unsqueeze(-1), own, cache:gather(0, self.seen_rows))
end

---@param x mf.Tensor [batch, tokens, heads, width]
---@param groups integer
---@return mf.Tensor [batch, groups, heads / groups, tokens, width]
local function by_group(x, groups)
  return x:reshape(x:size(0), x:size(1), groups, -1, x:size(3)):permute(0, 2, 3, 1, 4)
end

---Causal attention. The three are [batch, tokens, heads, width], and several heads of queries may share one of keys.
---@param name string of the caches
---@param queries mf.Tensor
---@param keys mf.Tensor
---@param values mf.Tensor
---@return mf.Tensor [batch, tokens, heads x width]
function Text:attend(name, queries, keys, values)
  local groups = keys:size(2) --[[@as integer]]
  local function attend(all_keys, all_values, settings)
    return nn.attention(by_group(queries, groups), by_group(all_keys, groups), by_group(all_values, groups), settings)
  end
  local place = (mf.iota(queries:size(1)) + self.past):unsqueeze(-1)
  local is_visible = mf.iota(self.seen_rows:size(1)):unsqueeze(1):le(place):unsqueeze(1):unsqueeze(1)
  local attended = mf.if_training(
    attend(keys, values, { causal = true, dropout = self.option.dropout }),
    attend(self:remember(name .. ".keys", keys), self:remember(name .. ".values", values), { mask = is_visible })
  )
  return attended:permute(0, 3, 1, 2, 4):flatten(2, 4)
end

---The task asks about an example's last few tokens: all of them to score it, and one to go on from it.
---@param states mf.Tensor
---@param head mf.Layer
---@return table<string, mf.Tensor>
local function outputs_of(states, head)
  local batch, tokens = states:size(0), states:size(1) ---@cast batch mf.Count
  local asked = mf.ragged("asked", batch, 1)
  local first = (mf.size_of(tokens) - mf.size_of(asked)):unsqueeze(-1)
  local logits = head(states:gather(1, (first + mf.iota(asked)):maximum(0)))
  return {
    likeliest = logits:argmax(-1),
    surprisal = nn.cross_entropy(logits, mf.indices("expected", { batch, asked }), { reduction = "none" }),
    drawn = sample(logits),
  }
end

---The names of the biases and the norms' gains.
---@param parameters mf.Tensor[]
---@return string[]
local function vectors_among(parameters)
  local names = {}
  for _, parameter in ipairs(parameters) do
    names[#names + 1] = parameter:dim() == 1 and parameter.name or nil
  end
  return names
end

---Ends the script, with the output layer, the loss, the optimizer and the task.
---@param states mf.Tensor the last layer's, after its norm
---@param word mf.Layer the table of words
---@param family? mf.Pretrained
---@return mf.Model
function Text:model(states, word, family)
  local option, head = self.option, nn.linear("lm_head", self.option.vocab, { bias = false })
  if option.tied then
    head.weight = word.weight
  end
  local is_fine_tuning = option.recipe == "fine_tune"
  return mf.model {
    outputs = outputs_of(states, head),
    loss = nn.cross_entropy(head(states), mf.indices("target", self.ids.shape)),
    optimizer = mf.adamw {
      rate = option.rate * mf.schedule.linear { warmup = option.warmup },
      weight_decay = option.weight_decay,
      no_decay = vectors_among(leaves.parameters()),
      clip_norm = option.clip_norm,
    },
    pretrained = family,
    task = require "moonfuse.tasks.language" {
      positions = option.positions,
      window = option.window,
      cache_rows = option.cache_rows,
    },
    epochs = is_fine_tuning and 2 or 8,
    batch = is_fine_tuning and 8 or 16,
  }
end

decoder.pretrained = require "moonfuse.decoders.files"

signature.enforce(decoder, {
  options = { is.table "own" },
  text = { is.table "option" },
  pretrained = { is.one_of("gpt2", "llama") "family" },
})

return decoder
