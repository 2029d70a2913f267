-- Shows what Moonfuse makes of a pretrained encoder: `predict` prints each JSON string's ids, or its layers' results.
local bert = require "moonfuse.bert"
local encoding = require "moonfuse.tasks.common.encoding"
local mf = require "moonfuse"
local text = require "moonfuse.text"
local wordpiece = require "moonfuse.wordpiece"

local option = bert.options { states = false }
local batch = mf.count "batch"
local ids = mf.indices("ids", { batch, mf.ragged("length", batch) })
local outputs = { ids = ids }
if option.states then
  local states, attentions = bert.layers(ids, nil, option)
  outputs = { last = states[#states], first = states[2], attention = attentions[#attentions - 1] }
end

local task = {}

function task.read(source, emit)
  for _, line in source.lines do
    emit(text.from_json("[" .. line .. "]")[1])
  end
end

function task.prepare(_, settings)
  local found = encoding.of(settings)
  return { state = found, options = found.options }
end

function task.encode(sentence, state)
  local list = wordpiece.tokenize(state.tokenizer, sentence)
  table.insert(list, 1, wordpiece.id(state.tokenizer, "[CLS]"))
  table.insert(list, wordpiece.id(state.tokenizer, "[SEP]"))
  return { { ids = list } }
end

function task.decode(_, results)
  return results[1].ids or results[1]
end

function task.score()
  return { score = 0 }, ""
end

function task.format(_, prediction)
  return text.to_json(prediction)
end

return mf.model {
  outputs = outputs,
  loss = mf.parameter("unused", {}) * mf.size_of(batch) + ids:sum() * 0,
  optimizer = mf.sgd { rate = 0 },
  pretrained = bert.pretrained(),
  task = task,
  epochs = 1,
}
