-- Event causality extraction with a dual grid of event types and tokens (Cui et al., 2022).
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = bert.options {
  vocab = 21128,
  types = 39,
  prefix = 207, -- the tokens that name the event types, before the text
  max_length = 150, -- in word pieces; a longer text is cut in training, and read in windows in prediction
  lower_case = false, -- whether to lower-case text even if the encoder's files keep capitals
  dropout = 0.0, -- of BERT's output and the grids' projections
  dense_labels = false, -- whether the tags come as whole grids, and not as a list
  rate = 5e-5,
  schedule = { "linear", "cosine", "constant" }, -- of the rate; the first two end at 0
  warmup = 0.1, -- a share of the run, or a number of steps
  weight_decay = 0.01,
  decay_biases = false, -- and norms
  clip_norm = 5.0,
  accumulate = 1, -- batches for each update
  recipe = {
    -- For `check`, whose interpreter is slow.
    small = { vocab = 50, hidden = 18, heads = 3, inner = 21, layers = 2, types = 4, prefix = 3 },
    -- The equations and nothing more.
    reference = {
      hidden_dropout = 0,
      attention_dropout = 0,
      dense_labels = true,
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
local states = bert.encode(mf.indices("ids", { batch, tokens }), mf.indices("segment", { batch, tokens }), option)
states = nn.dropout(states, option.dropout)

local last = mf.size_of(tokens):unsqueeze(-1) - 1 -- only the random inputs of `bench` and `check` reach past it
local words = states:gather(tokens, (mf.iota(text) + option.prefix):minimum(last))
local types = states:index_select(tokens, mf.indices("type_at", { option.types }))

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
  return nn.linear(name .. ".classify", TAGS)(gain:unsqueeze(2) * normalised:unsqueeze(1) + shift:unsqueeze(2))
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

return mf.model {
  outputs = { logits = logits },
  loss = -(labels * 2 * log_s + (1 - labels) * log_rest):sum(),
  optimizer = mf.adamw {
    rate = option.rate * mf.schedule[option.schedule] { warmup = option.warmup },
    weight_decay = option.weight_decay,
    no_decay = option.decay_biases and {} or { "*.bias", "*[Nn]orm*" },
    clip_norm = option.clip_norm,
    accumulate = option.accumulate,
  },
  pretrained = bert.pretrained("google-bert/bert-base-chinese", { lower_case = option.lower_case }),
  task = require "moonfuse.tasks.causality" { max_length = option.max_length, dense_labels = option.dense_labels },
  epochs = 10,
  batch = 8,
}
