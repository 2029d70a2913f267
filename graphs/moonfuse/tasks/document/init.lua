-- The document task: any number of relations for each ordered pair of a document's entities. docs/data.md
-- describes it, and docs/tasks.md lists the graph's inputs and options.

local constructor = require "moonfuse.tasks.common.constructor"
local inputs = require "moonfuse.tasks.document.inputs"
local is = require "moonfuse.kinds"
local label_files = require "moonfuse.tasks.label_files"
local labeller = require "moonfuse.tasks.document.labeller"
local preparation = require "moonfuse.tasks.common.preparation"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local MIDDLE_BUCKET, FARTHEST = 10, 9 -- of distances; see `bucket`

---@class mf.DocumentConfig: mf.LabellerConfig
---@field vectors string the parameter that pretrained vectors fill
---@field coref_rows integer `coref` stays below this

---@class mf.WordDocumentState: mf.DocumentState
---@field types string[] of mentions; the first stands for none
---@field entity_numbers integer how many values of `coref` training showed, after which they start again

---A mention's type in capitals, so that "loc" is "LOC".
---@param entity mf.Entity
---@param mention mf.Mention
---@return string?
local function type_of(entity, mention)
  local kind = mention.type or entity.type
  return kind and kind:upper()
end

---Adds to the state the types of the training documents' entities, and how many one has at most.
---@param state mf.WordDocumentState
---@param documents mf.Passage[]
---@param earlier table the state of the model given to --init, or an empty table
---@param coref_rows integer
local function survey(state, documents, earlier, coref_rows)
  local types, most_entities = {}, earlier.entity_numbers or 1
  for _, document in ipairs(documents) do
    for _, entity in ipairs(document.entities) do
      for _, mention in ipairs(entity.mentions) do
        types[#types + 1] = type_of(entity, mention)
      end
    end
    most_entities = math.max(most_entities, #document.entities)
  end
  state.types = strings.distinct(earlier.types or { "" }, (vocabulary.count { types }))
  state.entity_numbers = math.min(most_entities, coref_rows - 1)
end

---What training would have shown of a model that was trained elsewhere.
---@param settings mf.Settings
---@param coref_rows integer
---@return table
local function imported(settings, coref_rows)
  local types = settings.types and label_files.read(settings.types)
    or text.fail("--types", "this model reads the types of entities, so it needs their names; the first means none")
  types[1] = ""
  return { types = types, entity_numbers = coref_rows }
end

---Words are counted once a document. A name that only one document repeats is then unknown, as those of new documents
---will be.
---@param documents mf.Passage[]
---@return { words: string[] }[]
local function distinct_words(documents)
  local texts = {}
  for at, document in ipairs(documents) do
    texts[at] = { words = (vocabulary.count { document.words }) }
  end
  return texts
end

---@param config mf.DocumentConfig
---@param prepared mf.Preparation
---@param documents mf.Passage[]
---@param settings mf.Settings
---@param load_vectors? mf.LoadVectors
local function prepare(config, prepared, documents, settings, load_vectors)
  preparation.add_words(prepared, distinct_words(documents), config.vectors, settings, load_vectors)
  local earlier = documents[1] and (settings.state or {}) or imported(settings, config.coref_rows)
  survey(prepared.state, documents, earlier, config.coref_rows)
  prepared.summary = ("%d entity types; %s"):format(#prepared.state.types - 1, prepared.summary)
  prepared.options.types = #prepared.state.types
  prepared.options.freeze_words = load_vectors and true
end

---@param document mf.Passage
---@param state mf.WordDocumentState
local function note_types(document, state)
  local types, has_types = vocabulary.ids(state.types), false
  for _, entity in ipairs(document.entities) do
    local kind = entity.mentions[1] and type_of(entity, entity.mentions[1])
    has_types = has_types or kind ~= nil
    if kind and not types[kind] then
      text.note(document.where, "an entity's type was not seen in training, and counts as none", strings.quote(kind))
    end
  end
  if state.types[2] and not has_types then
    text.note(document.where, "the model learned from entities with types, and does better when it is given them")
  end
end

---10 ± (⌊log₂ |distance|⌋ + 1), within 1 to 19.
---@param distance integer
---@return integer
local function bucket(distance)
  local steps = distance == 0 and 0 or math.min(math.floor(math.log(math.abs(distance), 2)) + 1, FARTHEST)
  return MIDDLE_BUCKET + (distance < 0 and -steps or steps)
end

---@param document mf.Passage
---@param count integer of the entities that are in its text
---@return integer[] buckets for each pair
local function distances(document, count)
  local buckets, places, starts = {}, inputs.order(document)
  for at = 1, count * (count - 1) do
    local head, tail = inputs.pair_at(at - 1, count)
    buckets[at] = bucket(starts[places[head + 1]] - starts[places[tail + 1]])
  end
  return buckets
end

---@param document mf.Passage
---@param places integer[]
---@param state mf.WordDocumentState
---@return mf.Example
local function encode(_, document, places, state)
  note_types(document, state)
  local length, type_ids = #document.words, vocabulary.ids(state.types)
  local coref, ner, pool = inputs.zeros(length), inputs.zeros(length), {}
  for number, place in ipairs(places) do
    local entity, weights = document.entities[place], inputs.zeros(length)
    local mentions = entity.mentions
    for _, mention in ipairs(mentions or {}) do
      for at = mention.first, mention.last do
        coref[at], ner[at] = (number - 1) % state.entity_numbers + 1, type_ids[type_of(entity, mention)] or 0
        weights[at] = weights[at] + 1 / (#mentions * (mention.last - mention.first + 1))
      end
    end
    pool[number] = weights
  end
  local words = vocabulary.encode(state.words, document.words)
  return { words = words, coref = coref, ner = ner, pool = pool, dist = distances(document, #places) }
end

local SETTINGS = {
  is.string("scores", "logits"),
  is.string("vectors", "word.weight"),
  is.whole(2)("coref_rows", 512),
  is.boolean("dense_labels", false),
}

return constructor("the document task", SETTINGS, function(config)
  return labeller(config, { prepare = prepare, encode = encode })
end)
