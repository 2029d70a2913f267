-- A task whose model reads one pair of mentions at a time, and gives it one label.

local Candidates = require "moonfuse.tasks.common.candidates"
local judging = require "moonfuse.tasks.common.judging"
local labels = require "moonfuse.tasks.labels"
local limits = require "moonfuse.tasks.common.limits"
local mentions = require "moonfuse.tasks.common.mentions"
local new_task = require "moonfuse.tasks.common.task"
local output_getter = require "moonfuse.tasks.common.output_getter"
local questions = require "moonfuse.tasks.common.questions"
local review = require "moonfuse.tasks.review"
local scores = require "moonfuse.tasks.scores"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local scores_in = output_getter("the sentence task", "[batch, relations]")

---@class mf.ClassifierConfig
---@field scores string the output with a score for each relation
---@field lower_is_better? boolean whether those are distances
---@field sharpness? number multiplies them before the softmax that gives a confidence; 1, or 10 for distances

---@alias mf.EncodePair fun(head: mf.Mention, tail: mf.Mention): mf.Example

---@param encode_pair mf.EncodePair
---@param passage mf.Passage
---@param state mf.RelationState
---@param training boolean
---@return mf.Example[]
local function encode(encode_pair, passage, state, training)
  questions.note_facts(passage, state, training)
  local examples, label_ids = {}, vocabulary.ids(state.labels.names)
  local _, gold = questions.facts(passage, state)
  for _, pair in ipairs(questions.list(passage, state)) do
    local relations = training and gold[questions.key(pair)]
    local label = label_ids[relations and relations[1] or state.labels.negative] or not training and 0
    local head, tail = mentions.closest(passage.entities[pair.head], passage.entities[pair.tail])
    if label and head and tail and judging.is_answerable(passage, pair) then
      examples[#examples + 1] = encode_pair(head, tail)
      examples[#examples].label = label
    end
  end
  return examples
end

---@param config mf.ClassifierConfig
---@param output mf.Example
---@param names string[]
---@return string answer
---@return number confidence
local function choose(config, output, names)
  local values = scores_in(output, config.scores, { #names })
  local sharpness = config.sharpness or config.lower_is_better and 10 or 1
  local scale, best, sum = config.lower_is_better and -sharpness or sharpness, 1, 0
  for id = 2, #names do
    best = scale * values[id] > scale * values[best] and id or best
  end
  scores.check_best("the sentence task", values[best])
  for id = 1, #names do
    sum = sum + math.exp(scale * (values[id] - values[best]))
  end
  return names[best], 1 / sum
end

---@param config mf.ClassifierConfig
---@param passage mf.Passage
---@param outputs mf.Example[]
---@param state mf.RelationState
---@return mf.Candidates
local function decode(config, passage, outputs, state)
  local candidates, used = Candidates.new(questions.list(passage, state)), 0
  for _, pair in ipairs(candidates.asked) do
    if judging.is_answerable(passage, pair) then
      used = used + 1
      candidates:add(pair, choose(config, outputs[used], state.labels.names))
    end
  end
  return candidates
end

---@param all mf.Judged[]
---@param state mf.RelationState
---@return table, string
local function score(all, state)
  local decisions, counts = judging.by_pair(all, state, true)
  local found = scores.compute(decisions, labels.shown(state, state.labels.negative), state.directed)
  if state.directed then
    return scores.present(found, counts, found.macro_f1, "official macro-F1")
  end
  return scores.present(found, counts, found.micro.f1, "micro-F1")
end

---@param all mf.Judged[]
---@param state mf.RelationState
---@return mf.Review
local function review_pairs(all, state)
  return { confusion = review.confusion((judging.by_pair(all, state, true))), mistakes = judging.mistakes(all, state) }
end

---SemEval's: an id, a tab and a label.
---@param passage mf.Passage
---@param candidates mf.Candidates
---@param state mf.RelationState
---@return string
local function official(passage, candidates, state)
  if #passage.entities > 2 then
    text.fail(passage.where, "the official format has room for one pair, and this text has more entities")
  elseif tostring(passage.id):find "[\t\r\n]" then
    local id = strings.quote(text.to_json(passage.id):sub(2, -2))
    text.fail(passage.where, ("the id %s has a tab or a line break, which the official format cannot hold"):format(id))
  end
  local best = { relation = state.labels.negative or "", confidence = -1 }
  for answer in candidates:accepted(state) do
    best = answer.relation ~= state.labels.negative and answer.confidence > best.confidence and answer or best
  end
  local direction = best.head == 2 and not state.directed and "(e2,e1)" or ""
  return ("%s\t%s%s"):format(passage.id, best.relation:gsub("[\t\r\n]", " "), direction)
end

---@param config mf.ClassifierConfig
---@param prepare mf.Prepare
---@param encoder fun(config: any, passage: mf.Passage, state: any): mf.EncodePair
---@return mf.Task
return function(config, prepare, encoder)
  return new_task({
    check_size = limits.of_sentences,
    prepare = prepare,
    encode = function(_, passage, state, training)
      return encode(encoder(config, passage, state), passage, state, training)
    end,
    decode = decode,
    score = score,
    review = review_pairs,
    official = official,
  }, config)
end
