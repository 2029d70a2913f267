-- Typed entities and their relations, from raw text in one pass. Every span is classified, and the likeliest are
-- paired (after Eberts and Ulges, 2020, and Luan et al., 2019).
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = bert.options {
  types = 5, -- of which the first is no entity
  relations = 6,
  words = 26000, -- of the training texts
  width = 256, -- of a span and of a pair
  pair_relations = 4, -- the most that one pair is given
  max_length = 256, -- of a window, in word pieces
  dropout = 0.1,
  rate = 0.0, -- of the encoder; 0 stands for 0.46 / (hidden × layers), which is 5e-5 for a base-size one
  head_rate = 1e-3, -- of the rest
  warmup = 0.05, -- a share of the run, or a number of steps
  clip_norm = 1.0,
  recipe = {
    -- For `check`, whose interpreter is slow.
    small = { vocab = 50, hidden = 18, heads = 3, inner = 21, layers = 2, width = 7 },
  },
}

local batch = mf.count("batch", 8)
local pieces, words = mf.ragged("length", batch, 36), mf.ragged("words", batch, 30)
local spans, slots = mf.ragged("spans", batch, 200), mf.ragged("slots", batch, 8)
local pairs, answers = mf.ragged("pairs", batch, 64), mf.ragged("answers", batch, 24)
local facts = mf.ragged("facts", batch, 2)

local function input(name, axis)
  return mf.indices(name, { batch, axis })
end

local function linear(name, x, width)
  return nn.linear(name, width or option.width)(x)
end

local function embed(name, rows, indices)
  return nn.embedding(name, rows, option.width, { init = mf.normal(0, 0.1) })(indices)
end

-- The places of the highest scores along an axis. Only the random inputs of `bench` and `check` want too many.
local function highest(scores, axis, wanted)
  return scores:argsort(axis, true):gather(axis, mf.iota(wanted):minimum(mf.size_of(axis):unsqueeze(-1) - 1))
end

-- A word is the state of its first piece, and how it and its neighbours are capitalised.
local states = nn.dropout(bert.encode(input("ids", pieces), nil, option), option.dropout)
local shape = nn.embedding("shape", 216, 32)(input("shape", words))
local word = mf.concat({ states:gather(pieces, input("piece", words)), shape }, -1)

local function max_pool(name, from, to)
  local place = mf.iota(words):unsqueeze(1)
  local is_within = place:ge(from:unsqueeze(-1)) * place:le(to:unsqueeze(-1))
  return mf.where(is_within:unsqueeze(-1), linear(name, word):relu():unsqueeze(1), 0):max(words)
end

-- A span is its two ends, its words and its length. Class 0 is no entity.
local first, last, priority = input("first", spans), input("last", spans), input("priority", spans)
local span = linear("span.first", word):gather(words, first) + linear("span.last", word):gather(words, last)
span = (span + max_pool("span.inside", first, last) + embed("span.length", 16, (last - first):clamp(0, 15))):relu()
local classes = nn.linear("span.classify", option.types, { bias_init = 4 * mf.iota(option.types):eq(0) })(span)
local is_entity = 1 - classes:softmax(-1):select(-1, 0)

-- The slots take any spans that are given, and then the likeliest.
local chosen = highest(is_entity:detach() + 2 * priority, spans, slots)
local start, stop = first:gather(spans, chosen), last:gather(spans, chosen)
local entity = mf.concat({ word:gather(words, start), word:gather(words, stop), span:gather(spans, chosen) }, -1)
local certainty = mf.where(priority:gt(0), 1, is_entity):gather(spans, chosen)

-- A pair is its two entities, the words between them and their distance.
local head_slot, tail_slot = input("head", pairs), input("tail", pairs)
local function ends(x)
  return x:gather(slots, head_slot), x:gather(slots, tail_slot)
end
local head, head_factor = linear("pair.head", entity, 2 * option.width):gather(slots, head_slot):chunk(2, -1)
local tail, tail_factor = linear("pair.tail", entity, 2 * option.width):gather(slots, tail_slot):chunk(2, -1)
local head_start, tail_start = ends(start)
local between = max_pool("pair.between", mf.minimum(ends(stop)) + 1, head_start:maximum(tail_start) - 1)
local distance = embed("pair.distance", 33, (tail_start - head_start):clamp(-16, 16) + 16)
local pair = mf.concat({ (head + tail + between + distance):relu(), head_factor * tail_factor }, -1)
local logits = nn.linear("pair.classify", option.relations, { bias_init = -5 })(nn.dropout(pair, option.dropout))

-- Only the likeliest relations of the likeliest pairs leave the graph.
local head_certainty, tail_certainty = ends(certainty)
local kept = highest(logits:max(-1):sigmoid() * head_certainty * tail_certainty, pairs, answers)
local best, relation = logits:gather(pairs, kept):topk(math.min(option.pair_relations, option.relations))
local confidence = best:sigmoid() * (head_certainty * tail_certainty):gather(pairs, kept):unsqueeze(-1)

local listed = nn.one_hot(input("fact_relation", facts), option.relations)
local labels = listed:scatter_add(facts, input("fact_pair", facts), pairs)
local loss = nn.cross_entropy(classes, input("type", spans), { reduction = "sum" })
  + nn.binary_cross_entropy_with_logits(logits, labels, { reduction = "sum" })

local encoder_rate = option.rate > 0 and option.rate or 0.46 / (option.hidden * option.layers)
local schedule = mf.schedule.linear { warmup = option.warmup }

return mf.model {
  outputs = {
    first = start,
    last = stop,
    entity = certainty,
    type = classes:gather(spans, chosen):slice(-1, 1):argmax(-1),
    pair = kept,
    relation = relation:transpose(),
    confidence = confidence:transpose(),
  },
  loss = loss / mf.size_of(batch),
  optimizer = mf.adamw {
    rate = function(name)
      return (name:find "^bert%." and encoder_rate or option.head_rate) * schedule
    end,
    no_decay = { "*.bias", "*[Nn]orm*" },
    clip_norm = option.clip_norm,
  },
  pretrained = bert.pretrained "distilbert/distilroberta-base",
  task = require "moonfuse.tasks.joint" { max_length = option.max_length },
  epochs = math.max(5, math.min(20, math.floor(130000 / option.words))), -- a small corpus needs more
  batch = 8,
}
