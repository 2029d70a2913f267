-- Relation classification with BERT and its entities' states (Wu and He, 2019).
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = bert.options {
  relations = 19,
  max_length = 512, -- of a sentence, in word pieces
  dropout = 0.1,
  rate = 2e-5,
  schedule = { "linear", "cosine", "constant" }, -- of the rate; the first two end at 0
  warmup = 0.0, -- a share of the run, or a number of steps
  weight_decay = 0.0,
  clip_norm = 1.0,
  accumulate = 1, -- batches for each update
  recipe = {
    -- For `check`, whose interpreter is slow.
    small = { vocab = 50, hidden = 18, heads = 3, inner = 21, layers = 2 },
  },
}

local batch = mf.count("batch", 16)
local tokens = mf.ragged("length", batch, 28)
local states = bert.encode(mf.indices("ids", { batch, tokens }), nil, option)

local function through(layer, x)
  return layer(nn.dropout(x, option.dropout):tanh())
end

-- The two entities share a layer, and each is the mean of its pieces' states.
local of_entity = nn.linear("entity", option.hidden)
local function entity(name)
  return through(of_entity, mf.einsum("bt,btd->bd", mf.input(name, { batch, tokens }), states))
end

local sentence = through(nn.linear("sentence", option.hidden), bert.pool(states))
local joined = mf.concat({ sentence, entity "head_pool", entity "tail_pool" }, -1)
local logits = nn.linear("classify", option.relations)(nn.dropout(joined, option.dropout))

return mf.model {
  outputs = { logits = logits },
  loss = nn.cross_entropy(logits, mf.indices("label", { batch })),
  optimizer = mf.adamw {
    rate = option.rate * mf.schedule[option.schedule] { warmup = option.warmup },
    weight_decay = option.weight_decay,
    no_decay = { "*.bias", "*[Nn]orm*" },
    clip_norm = option.clip_norm,
    accumulate = option.accumulate,
  },
  pretrained = bert.pretrained "google-bert/bert-base-uncased",
  task = require "moonfuse.tasks.marked_sentence" { max_length = option.max_length },
  epochs = 5,
  batch = 16,
}
