-- A document's entities, pairs and facts as a graph's inputs. docs/tasks.md lists them.

local vocabulary = require "moonfuse.tasks.vocabulary"

local inputs = {}

---The places of the entities that are in the text, in the order of their first mentions. So the model sees the
---same document however they were listed.
---@param document mf.Passage
---@return integer[] places
---@return table<integer, integer> starts of the first mentions, by place
function inputs.order(document)
  local places, starts = {}, {}
  for place, entity in ipairs(document.entities) do
    for _, mention in ipairs(entity.mentions) do
      starts[place] = math.min(starts[place] or mention.first, mention.first)
    end
    places[#places + 1] = starts[place] and place
  end
  table.sort(places, function(a, b)
    return starts[a] < starts[b] or starts[a] == starts[b] and a < b
  end)
  return places, starts
end

---Pairs are listed by head and then by tail. All these numbers count from 0.
---@param head integer
---@param tail integer
---@param count integer of entities
---@return integer
local function pair_number(head, tail, count)
  return head * (count - 1) + (tail > head and tail - 1 or tail)
end

---The inverse of `pair_number`.
---@param pair integer
---@param count integer
---@return integer head
---@return integer tail
function inputs.pair_at(pair, count)
  local head, other = math.floor(pair / (count - 1)), pair % (count - 1)
  return head, other >= head and other + 1 or other
end

---@param count integer
---@return integer[]
function inputs.zeros(count)
  local list = {}
  for at = 1, count do
    list[at] = 0
  end
  return list
end

---@param example mf.Example
---@param count integer of entities
function inputs.add_pairs(example, count)
  example.entities, example.head, example.tail = count, {}, {}
  for at = 1, count * (count - 1) do
    example.head[at], example.tail[at] = inputs.pair_at(at - 1, count)
  end
end

---@param example mf.Example
---@param facts mf.Fact[] without repeats, and spelt as the model's labels are
---@param places integer[]
---@param labels string[]
function inputs.add_facts(example, facts, places, labels)
  local numbers, label_ids = {}, vocabulary.ids(labels)
  for number, place in ipairs(places) do
    numbers[place] = number - 1
  end
  example.fact_pair, example.fact_relation = {}, {}
  for _, fact in ipairs(facts) do
    local head, tail, relation = numbers[fact.head], numbers[fact.tail], label_ids[fact.relation]
    if head and tail and head ~= tail and relation then
      table.insert(example.fact_pair, pair_number(head, tail, #places))
      table.insert(example.fact_relation, relation)
    end
  end
end

---Adds the facts again, as a row of zeros and ones for each pair.
---@param example mf.Example
---@param relations integer
function inputs.add_dense_labels(example, relations)
  example.labels = {}
  for at = 1, #example.head do
    example.labels[at] = inputs.zeros(relations)
    example.labels[at][1] = 1
  end
  for at, pair in ipairs(example.fact_pair) do
    local row = example.labels[pair + 1]
    row[1], row[example.fact_relation[at] + 1] = 0, 1
  end
end

return inputs
