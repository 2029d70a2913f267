-- A document as a graph's inputs. docs/tasks.md lists them.

local vocabulary = require "moonfuse.tasks.vocabulary"

local inputs = {}

local MIDDLE_BUCKET, FARTHEST = 10, 9 -- of distances; see `bucket`

---A mention's type in capitals, so that "loc" is "LOC".
---@param entity mf.Entity
---@param mention mf.Mention
---@return string?
function inputs.type_of(entity, mention)
  local kind = mention.type or entity.type
  return kind and kind:upper()
end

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

---10 ± (⌊log₂ |distance|⌋ + 1), within 1 to 19.
---@param distance integer
---@return integer
local function bucket(distance)
  local steps = distance == 0 and 0 or math.min(math.floor(math.log(math.abs(distance), 2)) + 1, FARTHEST)
  return MIDDLE_BUCKET + (distance < 0 and -steps or steps)
end

---@param count integer
---@return integer[]
local function zeros(count)
  local list = {}
  for at = 1, count do
    list[at] = 0
  end
  return list
end

---@param document mf.Passage
---@param places integer[]
---@param state mf.DocumentState
---@return mf.Example
local function encode_tokens(document, places, state)
  local length, type_ids = #document.words, vocabulary.ids(state.types)
  local coref, ner, pool = zeros(length), zeros(length), {}
  for number, place in ipairs(places) do
    local entity, weights = document.entities[place], zeros(length)
    local mentions = entity.mentions
    for _, mention in ipairs(mentions or {}) do
      for at = mention.first, mention.last do
        coref[at], ner[at] = (number - 1) % state.entity_numbers + 1, type_ids[inputs.type_of(entity, mention)] or 0
        weights[at] = weights[at] + 1 / (#mentions * (mention.last - mention.first + 1))
      end
    end
    pool[number] = weights
  end
  return { words = vocabulary.encode(state.words, document.words), coref = coref, ner = ner, pool = pool }
end

---@param example mf.Example
---@param facts mf.Fact[] without repeats
---@param places integer[]
---@param label_ids table<string, integer>
local function add_facts(example, facts, places, label_ids)
  local numbers = {}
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

---@param document mf.Passage
---@param facts mf.Fact[] without repeats, and spelt as the model's labels are
---@param state mf.DocumentState
---@return mf.Example? example nil if the document has no pair
function inputs.encode(document, facts, state)
  local places, starts = inputs.order(document)
  if #places < 2 then
    return nil
  end
  local example = encode_tokens(document, places, state)
  example.head, example.tail, example.dist = {}, {}, {}
  for at = 1, #places * (#places - 1) do
    local head, tail = inputs.pair_at(at - 1, #places)
    example.head[at], example.tail[at] = head, tail
    example.dist[at] = bucket(starts[places[head + 1]] - starts[places[tail + 1]])
  end
  add_facts(example, facts, places, vocabulary.ids(state.labels.names))
  return example
end

---Adds the facts again, as a row of zeros and ones for each pair.
---@param example mf.Example
---@param relations integer
function inputs.add_dense_labels(example, relations)
  example.labels = {}
  for at = 1, #example.head do
    example.labels[at] = zeros(relations)
    example.labels[at][1] = 1
  end
  for at, pair in ipairs(example.fact_pair) do
    local row = example.labels[pair + 1]
    row[1], row[example.fact_relation[at] + 1] = 0, 1
  end
end

return inputs
