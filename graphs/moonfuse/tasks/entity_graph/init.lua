-- The entity-graph task: the relations of all ordered pairs of a sentence's entities at once. docs/tasks.md lists
-- what it gives the graph.

local Candidates = require "moonfuse.tasks.common.candidates"
local constructor = require "moonfuse.tasks.common.constructor"
local is = require "moonfuse.kinds"
local judging = require "moonfuse.tasks.common.judging"
local limits = require "moonfuse.tasks.common.limits"
local new_task = require "moonfuse.tasks.common.task"
local output_getter = require "moonfuse.tasks.common.output_getter"
local preparation = require "moonfuse.tasks.common.preparation"
local questions = require "moonfuse.tasks.common.questions"
local score = require "moonfuse.tasks.entity_graph.scores"
local scores = require "moonfuse.tasks.scores"
local triples = require "moonfuse.tasks.common.forms.triples"
local vocabulary = require "moonfuse.tasks.vocabulary"

local scores_in = output_getter("the entity-graph task", "[batch, pairs, relations]")

-- Round figures that bound one sentence's memory, which grows with the square of the pairs, and with pairs x words.
local LIMITS = { words = 10000, entities = 24, pair_words = 60000 }
local UNLABELLED = -1
local LEAST_CONFIDENCE = 0.01 -- below it a sigmoid is no candidate, so that a corpus's candidates fit in memory

---@class mf.EntityGraphConfig
---@field scores? string the output [batch, pairs, relations]; "logits" by default
---@field vectors? string the parameter that pretrained vectors fill; "word.weight" by default
---@field multi_label? boolean whether each relation has a sigmoid of its own
---@field reversed_edges? boolean whether the unlabelled reverse of a labelled pair trains on an inverse relation

---@class mf.EntityGraphState: mf.RelationState
---@field classes integer[] for each output, its label's place in `labels.names`; negated for that label's inverse

---An earlier model's classes keep their places, as its weights do.
---@param earlier? mf.EntityGraphState
---@param set mf.Labels
---@param with_inverses boolean
---@return integer[]
local function list_classes(earlier, set, with_inverses)
  local classes, known = {}, {}
  local function add(class)
    classes[#classes + 1], known[class] = not known[class] and class or nil, true
  end
  for _, class in ipairs(earlier and earlier.classes or {}) do
    add(class)
  end
  for place in ipairs(set.names) do
    add(place)
  end
  for place, name in ipairs(with_inverses and set.names or {}) do
    if name ~= set.negative then
      add(-place)
    end
  end
  return classes
end

---@param config mf.EntityGraphConfig
---@param passages mf.Passage[]
---@param settings mf.Settings
---@param load_vectors? mf.LoadVectors
---@return mf.Preparation
local function prepare(config, passages, settings, load_vectors)
  local prepared = preparation.labels(passages, settings)
  preparation.add_words(prepared, passages, config.vectors, settings, load_vectors)
  local state = prepared.state
  state.classes = list_classes(settings.state, state.labels, config.reversed_edges == true)
  prepared.options.relations = #state.classes
  return prepared
end

---The entities that are in the text, and every ordered pair of them.
---@param passage mf.Passage
---@return integer[] nodes places in `entities`
---@return mf.Pair[] edges
local function graph_of(passage)
  local nodes, edges = {}, {}
  for place, entity in ipairs(passage.too_large and {} or passage.entities) do
    nodes[#nodes + 1] = entity.mentions[1] and place or nil
  end
  for _, head in ipairs(nodes) do
    for _, tail in ipairs(nodes) do
      edges[#edges + 1] = head ~= tail and { head = head, tail = tail } or nil
    end
  end
  return nodes, edges
end

---@param passage mf.Passage
---@param state mf.EntityGraphState
---@return table<integer, string[]> relations of each pair in question, by its key
local function relations_of(passage, state)
  local _, gold = questions.facts(passage, state)
  local relations = {}
  for _, pair in ipairs(questions.list(passage, state)) do
    relations[questions.key(pair)] = gold[questions.key(pair)] or {}
  end
  return relations
end

---The outputs that an edge trains on, from 0. An edge that is not in question has none.
---@param own? string[]
---@param reverse? string[]
---@param state mf.EntityGraphState
---@return integer[]
local function targets_of(own, reverse, state)
  local label_ids, class_ids = vocabulary.ids(state.labels.names), vocabulary.ids(state.classes)
  local function outputs(labels, sign)
    local ids = {}
    for _, label in ipairs(labels) do
      ids[#ids + 1] = label_ids[label] and class_ids[sign * (label_ids[label] + 1)]
    end
    return ids[1] and ids
  end
  return own and outputs(own, 1)
    or reverse and outputs(reverse, -1)
    or own and outputs({ state.labels.negative }, 1)
    or {}
end

---@param size integer
---@return integer[]
local function zeros(size)
  local list = {}
  for at = 1, size do
    list[at] = 0
  end
  return list
end

---@param entity mf.Entity
---@param length integer
---@return integer[] mask 1 at the words of its mentions
local function mention_mask(entity, length)
  local mask = zeros(length)
  for _, mention in ipairs(entity.mentions) do
    for at = mention.first, mention.last do
      mask[at] = 1
    end
  end
  return mask
end

---@param config mf.EntityGraphConfig
---@param passage mf.Passage
---@param state mf.EntityGraphState
---@param training boolean
---@return mf.Example[]
local function encode(config, passage, state, training)
  questions.note_facts(passage, state, training and not config.multi_label)
  local relations = training and relations_of(passage, state) or {}
  local nodes, edges = graph_of(passage)
  local words, node_ids = vocabulary.encode(state.words, passage.words), vocabulary.ids(nodes)
  local example = { words = words, spans = {}, head = {}, tail = {}, label = {}, labels = {} }
  for i, place in ipairs(nodes) do
    example.spans[i] = mention_mask(passage.entities[place], #words)
  end
  for i, edge in ipairs(edges) do
    local reverse = config.reversed_edges and relations[questions.key { head = edge.tail, tail = edge.head }] or nil
    local targets = targets_of(relations[questions.key(edge)], reverse, state)
    example.head[i], example.tail[i] = node_ids[edge.head], node_ids[edge.tail]
    example.label[i] = targets[1] or UNLABELLED
    if config.multi_label then
      example.labels[i] = zeros(#state.classes)
      for _, id in ipairs(targets) do
        example.labels[i][id + 1] = 1
      end
    end
  end
  return { edges[1] and example }
end

---The likeliest label. An inverse class means that the reverse pair has the relation, and so that this one has none.
---@param logits number[]
---@param state mf.EntityGraphState
---@return table<string, number> confidences
local function by_softmax(logits, state)
  local names, highest = state.labels.names, math.max(table.unpack(logits, 1, #state.classes))
  scores.check_best("the entity-graph task", highest)
  local weights, sum, best = {}, 0, names[1]
  for id, class in ipairs(state.classes) do
    local name, weight = names[class] or state.labels.negative, math.exp(logits[id] - highest)
    sum = sum + weight
    if name then
      weights[name] = (weights[name] or 0) + weight
      best = weights[name] > weights[best] and name or best
    end
  end
  return { [best] = weights[best] / sum }
end

---@param logits number[]
---@param state mf.EntityGraphState
---@return table<string, number> confidences
local function by_sigmoids(logits, state)
  local confidences = {}
  for id, class in ipairs(state.classes) do
    local name, confidence = state.labels.names[class], 1 / (1 + math.exp(-logits[id]))
    if name and name ~= state.labels.negative and confidence >= LEAST_CONFIDENCE then
      confidences[name] = confidence
    end
  end
  return confidences
end

---@param config mf.EntityGraphConfig
---@param passage mf.Passage
---@param outputs mf.Example[]
---@param state mf.EntityGraphState
---@return mf.Candidates
local function decode(config, passage, outputs, state)
  local edges, logits = select(2, graph_of(passage)), {}
  local rows = edges[1] and scores_in(outputs[1], config.scores, { #edges, #state.classes })
  for i, edge in ipairs(edges) do
    logits[questions.key(edge)] = rows[i]
  end
  local candidates = Candidates.new(questions.list(passage, state))
  for _, pair in ipairs(candidates.asked) do
    if judging.is_answerable(passage, pair) then
      candidates:add_all(pair, (config.multi_label and by_sigmoids or by_softmax)(logits[questions.key(pair)], state))
    end
  end
  return candidates
end

---@param passage mf.GraphPassage
---@param candidates mf.Candidates
---@param state mf.EntityGraphState
---@return table[]
local function official(passage, candidates, state)
  local facts = {}
  for answer in candidates:accepted(state) do
    facts[#facts + 1] = answer.relation ~= state.labels.negative and answer or nil
  end
  return { triples.with_facts(passage, facts) }
end

local SETTINGS = {
  is.string("scores", "logits"),
  is.string("vectors", "word.weight"),
  is.boolean("multi_label", false),
  is.boolean("reversed_edges", false),
}

return constructor("the entity-graph task", SETTINGS, function(config)
  local task = new_task({
    check_size = limits.within(LIMITS),
    prepare = prepare,
    encode = encode,
    decode = decode,
    score = score,
    official = official,
    reads_whole_texts = true,
    gives_several = config.multi_label,
  }, config)
  task.official_is_array = true
  return task
end)
