-- The document task for a pretrained encoder: its marks and its windows.
local harness = require "harness"
local make_task = require "moonfuse.tasks.marked_document"
local text = require "moonfuse.text"

local same = harness.same

local PIECES = { "[UNK]", "[CLS]", "[SEP]", "*", "a", "b", "c", "d", "x" }
local SETTINGS = { pretrained = { tokenizer = { pieces = PIECES }, options = { positions = 64, layers = 1 } } }

-- Each entity is a list of its mentions, as { first word, one past the last }.
local function examples_of(words, entities, max_length)
  local tokens, vertices = {}, {}
  for word in words:gmatch "%S+" do
    tokens[#tokens + 1] = word
  end
  for at, spans in ipairs(entities) do
    vertices[at] = {}
    for _, span in ipairs(spans) do
      table.insert(vertices[at], { name = table.concat(tokens, " ", span[1] + 1, span[2]), sent_id = 0, pos = span })
    end
  end
  local task = make_task { max_length = max_length }
  local read = harness.reader(task)
  local lesson = read '{"text": "a b", "entities": ["a", "b"], "relations": [{"head": 0, "tail": 1, "relation": "r"}]}'
  local record = read(text.to_json { title = "t", sents = { tokens }, vertexSet = vertices }, true)[1]
  return task.encode(record, task.prepare(lesson, SETTINGS).state, false)
end

local function spelt(ids)
  local pieces = {}
  for at, id in ipairs(ids) do
    pieces[at] = PIECES[id + 1]
  end
  return table.concat(pieces, " ")
end

local cases = {}

function cases.mentions_may_nest_touch_and_belong_to_two_entities()
  local example = examples_of("a b c d", { { { 0, 2 }, { 3, 4 } }, { { 1, 2 } }, { { 2, 3 }, { 3, 4 } } })[1]
  same(spelt(example.ids), "[CLS] * a * b * * * c * * d * [SEP]")
  same({ example.mention_at, example.mention_entity }, { { 1, 3, 7, 10, 10 }, { 0, 1, 2, 0, 2 } })
  same({ example.entities, example.head, example.tail }, { 3, { 0, 0, 1, 1, 2, 2 }, { 1, 2, 0, 2, 0, 1 } })
end

function cases.a_document_with_one_entity_asks_nothing()
  same(#examples_of("a b", { { { 0, 1 }, { 1, 2 } } }), 0)
end

function cases.windows_overlap_by_half_and_a_mention_counts_where_it_is_whole()
  local example = examples_of("a b x x c", { { { 0, 1 } }, { { 1, 2 } }, { { 4, 5 } } }, 8)[1]
  same(spelt(example.ids), "[CLS] * a * * b * [SEP] [CLS] * b * x x * [SEP] [CLS] x x * c * [SEP]")
  same({ example.mention_at, example.mention_entity }, { { 1, 4, 9, 19 }, { 0, 1, 1, 2 } })
end

function cases.no_mention_of_a_long_document_is_lost()
  math.randomseed(1)
  for _ = 1, 200 do
    local length, window, entities = math.random(12, 80), math.random(8, 30), {}
    for first = math.random(0, 3), length - 1, math.random(1, 5) do
      entities[#entities + 1] = { { first, math.min(length, first + math.random(12)) } }
    end
    local example, seen = examples_of(("x "):rep(length), entities, window)[1], {}
    for at, place in ipairs(example.mention_at) do
      same(PIECES[example.ids[place + 1] + 1], "*")
      seen[example.mention_entity[at] + 1] = true
    end
    for at = 1, #entities do
      assert(seen[at], ("entity %d of %d is in no window of %d"):format(at, #entities, window))
    end
    for at, id in ipairs(example.ids) do
      same(PIECES[id + 1] == "[CLS]", at % window == 1)
    end
  end
end

return harness.run(cases)
