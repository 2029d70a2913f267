-- The document task: any number of relations for each ordered pair of a document's entities. docs/data.md
-- describes it, and docs/tasks.md lists the graph's inputs and options.

local Candidates = require "moonfuse.tasks.common.candidates"
local constructor = require "moonfuse.tasks.common.constructor"
local document_scores = require "moonfuse.tasks.document.scores"
local inputs = require "moonfuse.tasks.document.inputs"
local is = require "moonfuse.kinds"
local label_files = require "moonfuse.tasks.label_files"
local new_task = require "moonfuse.tasks.common.task"
local output_getter = require "moonfuse.tasks.common.output_getter"
local preparation = require "moonfuse.tasks.common.preparation"
local questions = require "moonfuse.tasks.common.questions"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local together = require "moonfuse.tasks.common.together"
local vocabulary = require "moonfuse.tasks.vocabulary"

local scores_in = output_getter("the document task", "[batch, pairs, relations]")

-- A document has a candidate for each relation of each pair, and nearly all are hopeless. To save memory it keeps only
-- its best: those over LEAST_CONFIDENCE, up to CANDIDATES_A_PAIR for each pair or LEAST_LIMIT if that is more. These
-- are round figures.
local LEAST_CONFIDENCE, CANDIDATES_A_PAIR, LEAST_LIMIT = 0.001, 4, 100

---@class mf.DocumentConfig
---@field scores? string the output with a logit for each pair and relation; "logits" by default
---@field vectors? string the parameter that pretrained vectors fill; "word.weight" by default
---@field coref_rows? integer `coref` stays below this; 512
---@field dense_labels? boolean whether to supply `labels` too

---@class mf.DocumentState: mf.RelationState
---@field types string[] of mentions; the first stands for none
---@field entity_numbers integer how many values of `coref` training showed, after which they start again
---@field titles? string[] of the training documents
---@field facts? string[] the spellings of their facts, for Ign F1. A model works without these two

---@param earlier string[]
---@param more string[]
---@return string[] both without repeats
local function extended(earlier, more)
  local list, seen = {}, {}
  for _, names in ipairs { earlier, more } do
    for _, name in ipairs(names) do
      list[#list + 1], seen[name] = not seen[name] and name or nil, true
    end
  end
  return list
end

---Adds to the state what it must know of the training documents besides their words and labels.
---@param state mf.DocumentState
---@param documents mf.Passage[]
---@param earlier table the state of the model given to --init, or an empty table
---@param coref_rows integer
---@return string summary
local function survey(state, documents, earlier, coref_rows)
  local types, titles, spellings, most_entities, facts, without_facts = {}, {}, {}, 1, 0, 0
  for _, document in ipairs(documents) do
    for _, entity in ipairs(document.entities) do
      for _, mention in ipairs(entity.mentions) do
        types[#types + 1] = inputs.type_of(entity, mention)
      end
    end
    local gold = questions.facts(document, state)
    for _, fact in ipairs(gold) do
      local own = document_scores.spellings(document, fact)
      table.move(own, 1, #own, #spellings + 1, spellings)
    end
    titles[#titles + 1], most_entities = document.title, math.max(most_entities, #document.entities)
    facts, without_facts = facts + #gold, without_facts + (gold[1] and 0 or 1)
  end
  state.types = extended(earlier.types or { "" }, (vocabulary.count { types }))
  state.titles, state.facts = extended(earlier.titles or {}, titles), extended(earlier.facts or {}, spellings)
  state.entity_numbers = math.min(math.max(most_entities, earlier.entity_numbers or 1), coref_rows - 1)
  local summary = "%d documents, %d of them without facts; %d facts; %d entity types"
  return summary:format(#documents, without_facts, facts, #state.types - 1)
end

---What training would have shown of a model that was trained elsewhere.
---@param state mf.DocumentState
---@param settings mf.Settings
---@param coref_rows integer
---@return table
local function imported(state, settings, coref_rows)
  if state.labels.names[1] ~= state.labels.negative then
    text.fail(settings.labels.name, "the first label must be the one that means no relation (see --negative)")
  end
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
---@param documents mf.Passage[]
---@param settings mf.Settings
---@param load_vectors? mf.LoadVectors
---@return mf.Preparation
local function prepare(config, documents, settings, load_vectors)
  local prepared = preparation.labels(documents, settings, true)
  preparation.add_words(prepared, distinct_words(documents), config.vectors, settings, load_vectors)
  local state, earlier = prepared.state, settings.state or {}
  if not documents[1] then
    earlier = imported(state, settings, config.coref_rows)
  end
  state.labels.names = extended({ state.labels.negative }, state.labels.names) -- class 0 means no relation
  state.directed, state.both_orders = nil, nil
  prepared.summary = survey(state, documents, earlier, config.coref_rows) .. "; " .. prepared.summary
  prepared.options.types = #state.types
  prepared.options.freeze_words = load_vectors and true
  return prepared
end

---@param record mf.Passage
---@return string name
---@return table<string, integer> sizes
local function describe(record)
  local document = together.passage_of(record)
  local length, entities = #document.words, #inputs.order(document)
  local id, title = document.id, ""
  if type(id) == "string" and not id:find "^%d+$" and not document.where:find(strings.quote(id), 1, true) then
    title = (" (%s)"):format(strings.quote(id))
  end
  local name = ("%s%s, with %d entities and %d words,"):format(document.where, title, entities, length)
  return name, { length = length, entities = entities, pairs = entities * (entities - 1) }
end

---@param document mf.Passage
---@param state mf.DocumentState
---@param training boolean
local function note_oddities(document, state, training)
  questions.note_facts(document, state, false)
  local types, has_types = vocabulary.ids(state.types), false
  for _, entity in ipairs(document.entities) do
    local kind = entity.mentions[1] and inputs.type_of(entity, entity.mentions[1])
    has_types = has_types or kind ~= nil
    if kind and not types[kind] then
      text.note(document.where, "an entity's type was not seen in training, and counts as none", strings.quote(kind))
    end
  end
  if state.types[2] and document.entities[2] and not has_types then
    text.note(document.where, "the model learned from entities with types, and does better when it is given them")
  end
  if document.facts and not training and state.titles and vocabulary.ids(state.titles)[document.title] then
    text.note(document.where, "a document that is scored has the title of one that was trained on")
  end
end

---@param config mf.DocumentConfig
---@param document mf.Passage
---@param state mf.DocumentState
---@param training boolean
---@return mf.Example[]
local function encode(config, document, state, training)
  note_oddities(document, state, training)
  local example = inputs.encode(document, training and questions.facts(document, state) or {}, state)
  if example and training and config.dense_labels then
    inputs.add_dense_labels(example, #state.labels.names)
  end
  return { example }
end

---The logit that a candidate must exceed.
---@param rows number[][] a row for each pair
---@param relations integer
---@return number
local function least_logit(rows, relations)
  local least, hopeful = math.log(LEAST_CONFIDENCE / (1 - LEAST_CONFIDENCE)), {}
  for _, row in ipairs(rows) do
    for id = 2, relations do
      if row[id] > least then
        hopeful[#hopeful + 1] = row[id]
      end
    end
  end
  local spare = #hopeful - math.max(CANDIDATES_A_PAIR * #rows, LEAST_LIMIT)
  if spare <= 0 then
    return least
  end
  table.sort(hopeful)
  return hopeful[spare]
end

---@param config mf.DocumentConfig
---@param document mf.Passage
---@param outputs mf.Example[]
---@param state mf.DocumentState
---@return mf.Candidates
local function decode(config, document, outputs, state)
  local names, places = state.labels.names, inputs.order(document)
  local rows = outputs[1] and scores_in(outputs[1], config.scores, { 1, #names }) or {}
  local candidates, least = Candidates.new(), least_logit(rows, #names)
  for number, row in ipairs(rows) do
    local head, tail = inputs.pair_at(number - 1, #places)
    local pair = { head = places[head + 1], tail = places[tail + 1] }
    for id = 2, (pair.head == 1 or not document.marked) and #names or 0 do -- a row asks about one way round
      if row[id] > least then
        candidates:add(pair, names[id], 1 / (1 + math.exp(-row[id])))
      end
    end
  end
  return candidates
end

---The answers in DocRED's official format.
---@param document mf.Passage
---@param candidates mf.Candidates
---@param state mf.DocumentState
---@return table[]
local function official(document, candidates, state)
  local found = {}
  for answer in candidates:accepted(state) do
    local item = { title = document.id, h_idx = answer.head - 1, t_idx = answer.tail - 1, r = answer.relation }
    found[#found + 1] = text.ordered(item, { "title", "h_idx", "t_idx", "r" })
  end
  return found
end

local SETTINGS = {
  is.string("scores", "logits"),
  is.string("vectors", "word.weight"),
  is.whole(2)("coref_rows", 512),
  is.boolean("dense_labels", false),
}

---DocRED's test set has an empty list of facts in each document.
---@param read fun(visit: fun(document: mf.Passage))
---@param emit fun(document: mf.Passage)
---@param source mf.Source
local function read_with_facts(read, emit, source)
  local has_documents, has_facts = false, not source.labelled
  read(function(document)
    has_documents, has_facts = true, has_facts or document.facts[1] ~= nil
    emit(document)
  end)
  if has_documents and not has_facts then
    text.fail(source.name, "the file has no labels: every list of facts is empty, and training and scoring need some")
  end
end

local PARTS = {
  gather = read_with_facts,
  prepare = prepare,
  encode = encode,
  decode = decode,
  score = document_scores.score,
  official = official,
  reads_whole_texts = true,
  gives_several = true,
}

return constructor("the document task", SETTINGS, function(config)
  local task = new_task(PARTS, config)
  task.describe, task.official_is_array, task.private = describe, true, { "titles", "facts" }
  return task
end)
