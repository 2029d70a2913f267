-- The bag task: the relations of a pair of entities, from all the sentences that mention both. docs/tasks.md lists
-- what it gives the graph.

local Candidates = require "moonfuse.tasks.common.candidates"
local bags = require "moonfuse.tasks.bag.bags"
local constructor = require "moonfuse.tasks.common.constructor"
local is = require "moonfuse.kinds"
local labels = require "moonfuse.tasks.labels"
local limits = require "moonfuse.tasks.common.limits"
local new_task = require "moonfuse.tasks.common.task"
local output_getter = require "moonfuse.tasks.common.output_getter"
local preparation = require "moonfuse.tasks.common.preparation"
local questions = require "moonfuse.tasks.common.questions"
local score = require "moonfuse.tasks.bag.scores"
local split = require "moonfuse.tasks.bag.splitting"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local scores_in = output_getter("the bag task", "[bags, relations]")

---@class mf.BagConfig
---@field scores? string the output [bags, relations] of confidences from 0 to 1; "scores" by default
---@field vectors? string the parameter that pretrained vectors fill; "word.weight" by default
---@field trained_pairs? table<string, boolean> once `prepare` has seen them

-- A sentence's words are split only as they are counted, so that those of the whole corpus are never in memory at once.
local SPLIT_ON_DEMAND = {
  __index = function(record, key)
    return key == "words" and bags.words(record) or nil
  end,
}

---@param records mf.Bag[]
---@return mf.Passage[] sentences with their facts
---@return { words: string[] }[] texts each once, however many pairs it has
local function list_sentences(records)
  local sentences, texts, seen = {}, {}, {}
  for _, bag in ipairs(records) do
    for _, sentence in ipairs(bag.sentences) do
      sentences[#sentences + 1] = sentence
      if not seen[sentence.joined] then
        texts[#texts + 1], seen[sentence.joined] = setmetatable({ joined = sentence.joined }, SPLIT_ON_DEMAND), true
      end
    end
  end
  return sentences, texts
end

---@param sentences mf.Passage[]
---@param state mf.RelationState
local function check_labels(sentences, state)
  local listed, has_relation = vocabulary.ids(state.numbering or state.labels.names), false
  for _, sentence in ipairs(sentences) do
    for _, fact in ipairs(sentence.facts) do
      local relation = labels.canonical(state.labels, fact.relation)
      has_relation = has_relation or relation ~= state.labels.negative
      if not listed[relation] then
        text.note(sentence.where, "a label is not in the --labels file, and is added", strings.quote(relation))
      end
    end
  end
  if sentences[1] and not has_relation then
    text.fail(
      sentences[1].where,
      ("every sentence is labelled %s, so there is no relation to learn"):format(state.labels.negative)
    )
  end
end

---@param config mf.BagConfig
---@param records mf.Bag[]
---@param settings mf.Settings
---@param load_vectors? mf.LoadVectors
---@return mf.Preparation
local function prepare(config, records, settings, load_vectors)
  local sentences, texts = list_sentences(records)
  if records[1] and not sentences[1] then
    text.fail(records[1].where, "no sentence has both of its entities in its text")
  end
  local prepared = preparation.labels(sentences, settings)
  preparation.add_words(prepared, texts, config.vectors, settings, load_vectors)
  check_labels(sentences, prepared.state)
  config.trained_pairs = {}
  for _, bag in ipairs(records) do
    config.trained_pairs[bag.key] = true
  end
  prepared.summary = ("%d sentences about %d pairs; %s"):format(#sentences, #records, prepared.summary)
  return prepared
end

---@param config mf.BagConfig
---@param bag mf.Bag
---@param state mf.RelationState
---@param training boolean
---@return mf.Example[]
local function encode(config, bag, state, training)
  if not training then
    questions.note_facts(bag, state, false)
    if config.trained_pairs and config.trained_pairs[bag.key] then
      text.note(
        bag.where,
        "a pair that is scored was also trained on",
        strings.quote(bag.entities[1].name) .. " and " .. strings.quote(bag.entities[2].name)
      )
    end
    return { bag.sentences[1] and bags.encode(bag.sentences, nil, state) }
  end
  local examples, is_known = {}, vocabulary.ids(state.labels.names)
  for _, group in ipairs(bags.by_relation(bag, state.labels)) do
    examples[#examples + 1] = is_known[group.relation] and bags.encode(group.sentences, group.relation, state) or nil
  end
  return examples
end

---@param config mf.BagConfig
---@param outputs mf.Example[]
---@param state mf.RelationState
---@return mf.Candidates
local function decode(config, _, outputs, state)
  local row, confidences = outputs[1] and scores_in(outputs[1], config.scores, { #state.labels.names }), {}
  for id, name in ipairs(row and state.labels.names or {}) do
    confidences[name] = name ~= state.labels.negative and row[id] or nil
  end
  local candidates = Candidates.new()
  candidates:add_all({ head = 1, tail = 2 }, confidences)
  return candidates
end

---@param object table
---@param bag mf.Bag
local function extend_answer(object, bag)
  object.head, object.tail, object.sentences = bag.entities[1].name, bag.entities[2].name, #bag.sentences
  text.ordered(object, { "id", "head", "tail", "sentences", "relations" })
end

---The head, the tail and the relations, with tabs between.
---@param bag mf.Bag
---@param candidates mf.Candidates
---@param state mf.RelationState
---@return string
local function official(bag, candidates, state)
  local fields = { bag.entities[1].name, bag.entities[2].name }
  for answer in candidates:accepted(state) do
    fields[#fields + 1] = answer.relation
  end
  fields[3] = fields[3] or state.labels.negative or ""
  for at, field in ipairs(fields) do
    fields[at] = field:gsub("%s", " ")
  end
  return table.concat(fields, "\t")
end

local SETTINGS = {
  is.string("scores", "scores"),
  is.string("vectors", "word.weight"),
}

local PARTS = {
  check_size = limits.of_sentences,
  gather = bags.gather,
  split = split,
  prepare = prepare,
  encode = encode,
  decode = decode,
  score = score,
  official = official,
  extend_answer = extend_answer,
  gives_several = true,
}

return constructor("the bag task", SETTINGS, function(config)
  return new_task(PARTS, config)
end)
