-- A task whose model reads a whole document, and gives each ordered pair of its entities any number of labels. What
-- the model reads, words or an encoder's pieces, is left to a `mf.DocumentReading`.

local Candidates = require "moonfuse.tasks.common.candidates"
local document_scores = require "moonfuse.tasks.document.scores"
local inputs = require "moonfuse.tasks.document.inputs"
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

---@class mf.LabellerConfig
---@field scores string the output with a logit for each pair and relation
---@field dense_labels? boolean whether to supply `labels` too

---@class mf.DocumentState: mf.RelationState
---@field titles? string[] of the training documents
---@field facts? string[] the spellings of their facts, for Ign F1. A model works without these two

---@class mf.DocumentReading
---@field prepare fun(config: any, prepared: mf.Preparation, documents: mf.Passage[], settings: mf.Settings, load: any)
---@field encode fun(config: any, document: mf.Passage, places: integer[], state: any): mf.Example see `inputs.order`

---Remembers the training documents' titles and facts.
---@param state mf.DocumentState
---@param documents mf.Passage[]
---@param earlier table the state of the model given to --init, or an empty table
---@return string summary
local function survey(state, documents, earlier)
  local titles, spellings, facts, without_facts = {}, {}, 0, 0
  for _, document in ipairs(documents) do
    local gold = questions.facts(document, state)
    for _, fact in ipairs(gold) do
      local own = document_scores.spellings(document, fact)
      table.move(own, 1, #own, #spellings + 1, spellings)
    end
    titles[#titles + 1] = document.title
    facts, without_facts = facts + #gold, without_facts + (gold[1] and 0 or 1)
  end
  state.titles = strings.distinct(earlier.titles or {}, titles)
  state.facts = strings.distinct(earlier.facts or {}, spellings)
  return ("%d documents, %d of them without facts; %d facts"):format(#documents, without_facts, facts)
end

---@param reading mf.DocumentReading
---@return mf.Prepare
local function preparer(reading)
  return function(config, documents, settings, load_vectors)
    local prepared = preparation.labels(documents, settings, true)
    local state, set = prepared.state, prepared.state.labels
    reading.prepare(config, prepared, documents, settings, load_vectors)
    if not documents[1] and set.names[1] ~= set.negative then
      text.fail(settings.labels.name, "the first label must be the one that means no relation (see --negative)")
    end
    set.names = strings.distinct({ set.negative }, set.names) -- class 0 means no relation
    state.directed, state.both_orders = nil, nil
    prepared.summary = survey(state, documents, settings.state or {}) .. "; " .. prepared.summary
    return prepared
  end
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

---@param reading mf.DocumentReading
---@return fun(config: mf.LabellerConfig, document: mf.Passage, state: any, training: boolean): mf.Example[]
local function encoder(reading)
  return function(config, document, state, training)
    questions.note_facts(document, state, false)
    if document.facts and not training and state.titles and vocabulary.ids(state.titles)[document.title] then
      text.note(document.where, "a document that is scored has the title of one that was trained on")
    end
    local places = inputs.order(document)
    if #places < 2 then
      return {}
    end
    local example = reading.encode(config, document, places, state)
    inputs.add_pairs(example, #places)
    inputs.add_facts(example, training and questions.facts(document, state) or {}, places, state.labels.names)
    if training and config.dense_labels then
      inputs.add_dense_labels(example, #state.labels.names)
    end
    return { example }
  end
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

---@param config mf.LabellerConfig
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

---@param config mf.LabellerConfig
---@param reading mf.DocumentReading
---@return mf.Task
return function(config, reading)
  local task = new_task({
    gather = read_with_facts,
    prepare = preparer(reading),
    encode = encoder(reading),
    decode = decode,
    score = document_scores.score,
    official = official,
    reads_whole_texts = true,
    gives_several = true,
  }, config)
  task.describe, task.official_is_array, task.private = describe, true, { "titles", "facts" }
  return task
end
