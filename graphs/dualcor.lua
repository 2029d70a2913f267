-- Event causality extraction with a dual grid of event types and tokens (Cui et al., 2022).
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = bert.options {
  vocab = 21128,
  types = 39,
  markers_alone = true, -- whether a type is one token that has its name's mean vector, and not its name and a marker
  name_length = 8, -- the pieces of the longest name; 0 if the task has kept the names in the prefix
  prefix = 41, -- the tokens that stand for the event types, before the text
  max_length = 150, -- in word pieces; a longer text is cut in training, and read in windows in prediction
  lower_case = false, -- whether to lower-case text even if the encoder's files keep capitals
  trained_layers = 6, -- the last ones of the encoder, or all of it if it has no more
  dropout = 0.0, -- of BERT's output and the grids' projections
  low_start = true, -- whether every tag's logit starts at -4, since nearly all are off
  dense_labels = false, -- whether the tags come as whole grids, and not as a list
  rate = 1.5e-4, -- of the encoder
  grid_factor = 2.0, -- the grids' rate is this many times as high
  schedule = { "linear", "cosine", "constant" }, -- of the rate; the first two end at 0
  warmup = 0.05, -- a share of the run, or a number of steps
  weight_decay = 0.01,
  decay_biases = false, -- and norms
  clip_norm = 5.0,
  accumulate = 1, -- batches for each update
  recipe = {
    -- For `check`, whose interpreter is slow.
    small = { vocab = 50, hidden = 18, heads = 3, inner = 21, layers = 2, types = 4, prefix = 6, trained_layers = 1 },
    -- As the authors train it.
    paper = {
      markers_alone = false,
      prefix = 207,
      trained_layers = 1000,
      low_start = false,
      rate = 5e-5,
      grid_factor = 1,
      warmup = 0.1,
    },
    -- Their equations and nothing more.
    reference = {
      markers_alone = false,
      prefix = 207,
      trained_layers = 1000,
      low_start = false,
      hidden_dropout = 0,
      attention_dropout = 0,
      dense_labels = true,
      rate = 5e-5,
      grid_factor = 1,
      schedule = "constant",
      warmup = 0,
      decay_biases = true,
      clip_norm = 0,
    },
  },
}

local TAGS = 12 -- {own event, other event} x {product, region, industry} x {first token, last token}

local batch = mf.count("batch", 8)
local tokens, text = mf.ragged("length", batch, option.prefix + 80), mf.ragged("text_length", batch, 80)
local ids, type_at = mf.indices("ids", { batch, tokens }), mf.indices("type_at", { option.types })

-- A marker that stands alone has the mean vector of its type's name. The prefix ends with [SEP], which is no marker.
local are_alone = option.markers_alone and option.name_length > 0
local function embed_markers(word)
  local function by_token(x)
    return x:scatter_add(0, type_at, option.prefix):index_select(0, mf.iota(tokens):minimum(option.prefix - 1))
  end
  local shape = { option.types, option.name_length }
  local names = mf.einsum("kn,knd->kd", mf.input("name_weights", shape), word(mf.indices("name_ids", shape)))
  return mf.where(by_token(mf.full({ option.types, 1 }, 1)):gt(0), by_token(names), word(ids))
end

local states = bert.encode(ids, mf.indices("segment", { batch, tokens }), option, {
  embed = are_alone and embed_markers or nil,
  trained_layers = option.trained_layers,
})
states = nn.dropout(states, option.dropout)

local last = mf.size_of(tokens):unsqueeze(-1) - 1 -- only the random inputs of `bench` and `check` reach past it
local words = states:gather(tokens, (mf.iota(text) + option.prefix):minimum(last))
local types = states:index_select(tokens, type_at)
if are_alone then -- frozen layers would leave the markers nothing of their own to learn
  types = types + mf.parameter("type_vectors", { option.types, option.hidden }, 0)
end

-- A cell is its token's state, normalised with a gain and a shift that its event type decides.
local function grid(name)
  local function linear(part, settings)
    return nn.linear(name .. "." .. part, option.hidden, settings)
  end
  local x = nn.dropout(linear "token"(words), option.dropout)
  local condition = nn.dropout(linear "type"(types), option.dropout)
  local normalised = (x - x:mean(-1, true)) / (x:std(-1, { keepdim = true }) + 1e-6)
  local gain = linear("gain", { init = 0, bias_init = 1 })(condition)
  local shift = linear("shift", { init = 0, bias_init = 0 })(condition)
  local classify = nn.linear(name .. ".classify", TAGS, { bias_init = option.low_start and -4 })
  return classify(gain:unsqueeze(2) * normalised:unsqueeze(1) + shift:unsqueeze(2))
end

local logits = mf.concat({ grid "cause", grid "effect" }, -1)

local labels
if option.dense_labels then
  labels = mf.input("labels", { batch, option.types, text, 2 * TAGS })
else
  local tags = mf.ragged("tags", batch, 12)
  local cell = nn.one_hot(mf.indices("tag_cell", { batch, tags }), option.types * 2 * TAGS)
  local by_token = cell:scatter_add(tags, mf.indices("tag_token", { batch, tags }), text)
  labels = by_token:reshape(batch, text, option.types, 2 * TAGS):transpose(1, 2)
end

-- The cross-entropy of the squared sigmoid s², which starts every tag low: 1 - s² = (1 - s)(1 + s).
local log_s = logits:log_sigmoid()
local log_rest = (-logits):log_sigmoid() + log_s:exp():log1p()
local schedule = mf.schedule[option.schedule] { warmup = option.warmup }

return mf.model {
  outputs = { logits = logits },
  loss = -(labels * 2 * log_s + (1 - labels) * log_rest):sum(),
  optimizer = mf.adamw {
    rate = function(name)
      return option.rate * (name:find "^bert%." and 1 or option.grid_factor) * schedule
    end,
    weight_decay = option.weight_decay,
    no_decay = option.decay_biases and {} or { "*.bias", "*[Nn]orm*" },
    clip_norm = option.clip_norm,
    accumulate = option.accumulate,
  },
  pretrained = bert.pretrained("google-bert/bert-base-chinese", { lower_case = option.lower_case }),
  task = require "moonfuse.tasks.causality" {
    max_length = option.max_length,
    dense_labels = option.dense_labels,
    markers_alone = option.markers_alone,
  },
  epochs = option.recipe == "default" and 7 or 10,
  batch = 8,
}
