-- Document-level relation extraction with adaptive thresholds and localized context pooling (Zhou et al., 2021).
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = bert.options {
  relations = 97, -- of which the first is the threshold
  width = 384, -- of each side of a pair
  block = 32, -- the width of the blocks that the bilinear form cuts each side into
  max_length = 512, -- of a window, in word pieces
  rate = 2e-4, -- of the encoder
  head_factor = 3.0, -- the other weights' rate is this many times as high
  schedule = { "linear", "cosine", "constant" }, -- of the rate; the first two end at 0
  warmup = 0.06, -- a share of the run, or a number of steps
  clip_norm = 1.0,
  recipe = {
    -- For `check`, whose interpreter is slow.
    small = { vocab = 50, hidden = 18, heads = 3, inner = 21, layers = 2, relations = 5, width = 6, block = 3 },
    -- As the authors train it.
    paper = { width = 768, block = 64, rate = 5e-5, head_factor = 2 },
    -- Their equations and nothing more.
    reference = {
      hidden_dropout = 0,
      attention_dropout = 0,
      head_factor = 1,
      schedule = "constant",
      warmup = 0,
      clip_norm = 0,
    },
  },
}
assert(option.width % option.block == 0, "block must divide width")

local batch = mf.count("batch", 4)
local tokens, mentions = mf.ragged("length", batch, 280), mf.ragged("mentions", batch, 26)
local entities, pairs, facts =
  mf.ragged("entities", batch, 20), mf.ragged("pairs", batch, 380), mf.ragged("facts", batch, 12)

local function input(name, axis)
  return mf.indices(name, { batch, axis })
end

local marks, owner = input("mention_at", mentions), input("mention_entity", mentions)
local window = math.min(option.max_length, option.positions)
local states, attentions = bert.layers(input("ids", tokens), nil, option, { window = window, attention_from = marks })
states = states[#states]

-- An entity is the log-sum-exp of its mentions' opening marks, and attends where they do.
local mention = states:gather(tokens, marks)
local peak = mention:detach():scatter_max(mentions, owner, entities)
local total = (mention - peak:gather(entities, owner)):exp():scatter_add(mentions, owner, entities)
local entity = peak + total:maximum(0.5):log() -- it is at least 1, except on the random inputs of `bench` and `check`
local attention = attentions[#attentions]:transpose(1, 2):scatter_add(mentions, owner, entities)

-- A pair's context is the tokens that both its entities attend to, or zero if they share no window. Its weights are
-- scaled to sum to 1, so sums over mentions and heads serve as their means.
local head, tail = input("head", pairs), input("tail", pairs)
local shared = (attention:gather(entities, head) * attention:gather(entities, tail)):sum(2)
local context = (shared / (shared:sum(tokens, true) + 1e-12)):matmul(states)

local function side(name, which)
  local own = nn.linear(name .. ".entity", option.width)(entity):gather(entities, which)
  local projected = (own + nn.linear(name .. ".context", option.width, { bias = false })(context)):tanh()
  return projected:reshape(batch, pairs, -1, option.block)
end
local products = side("head", head):unsqueeze(-1) * side("tail", tail):unsqueeze(-2)
local logits = nn.linear("classify", option.relations)(products:flatten(2, -1))

-- One softmax ranks each true relation above the threshold, and another ranks the threshold above the false ones.
local listed = nn.one_hot(input("fact_relation", facts), option.relations)
local is_true = listed:scatter_add(facts, input("fact_pair", facts), pairs):gt(0)
local is_threshold = mf.iota(option.relations):eq(0)
local above = mf.where(is_true, logits:log_softmax(-1, is_true + is_threshold), 0):sum(-1)
local below = logits:log_softmax(-1, is_true:eq(0) + is_threshold):select(-1, 0)

local schedule = mf.schedule[option.schedule] { warmup = option.warmup }
local is_paper = option.recipe == "paper"

return mf.model {
  outputs = { logits = logits - logits:slice(-1, 0, 1) },
  loss = -(above + below):mean(),
  optimizer = mf.adam {
    rate = function(name)
      return option.rate * (name:find "^bert%." and 1 or option.head_factor) * schedule
    end,
    clip_norm = option.clip_norm,
  },
  pretrained = bert.pretrained(is_paper and "google-bert/bert-base-cased" or "sentence-transformers/all-MiniLM-L6-v2"),
  task = require "moonfuse.tasks.marked_document" { max_length = option.max_length },
  epochs = is_paper and 30 or 8,
  batch = 4,
}
