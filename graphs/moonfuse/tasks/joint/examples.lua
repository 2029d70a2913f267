-- Makes an example of each window: its spans, and the slots and pairs that the graph fills with the likeliest of them.

local encoding = require "moonfuse.tasks.common.encoding"
local labels = require "moonfuse.tasks.labels"
local questions = require "moonfuse.tasks.common.questions"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"
local windows = require "moonfuse.tasks.joint.windows"

local examples = {}

-- Round figures. The work grows with the square of the slots.
local MOST_SLOTS, MOST_KNOWN = 64, 200 -- for the entities that a window may be found to have, and that it is given
local RIVALS = 4 -- the slots that training leaves for the likeliest wrong spans
local ANSWERS_PER_SLOT = 3 -- pairs with a relation

---A mention that the data gives, within one window.
---@class mf.Known
---@field entity integer a place in the passage's `entities`
---@field mention mf.Mention
---@field first? integer its words there
---@field last? integer

---@class mf.JointWindow: mf.Window
---@field known? mf.Known[] which fill the slots, in this order; nil if the model is to find them

---@param passage mf.Passage
---@return mf.Known[] by their starts
local function list_mentions(passage)
  local all = {}
  for place, entity in ipairs(passage.entities) do
    for _, mention in ipairs(entity.mentions) do
      all[#all + 1] = { entity = place, mention = mention }
    end
  end
  table.sort(all, function(a, b)
    return a.mention.start < b.mention.start or a.mention.start == b.mention.start and a.entity < b.entity
  end)
  return all
end

---Gives a function for the mentions that lie whole within each window in turn.
---@param passage mf.Passage
---@return fun(window: mf.Window): mf.Known[]
local function mention_finder(passage)
  local all, from = list_mentions(passage), 1
  return function(window)
    local known, stop = {}, window.stops[#window.stops]
    while all[from] and all[from].mention.start < window.starts[1] do
      from = from + 1
    end
    local at = from
    while all[at] and all[at].mention.start < stop and #known < MOST_KNOWN do
      local mention = all[at].mention
      local first, last = encoding.tokens_in(window.starts, window.stops, { mention.start, mention.stop })
      local is_whole = first and mention.stop <= stop
      known[#known + 1] = is_whole and { entity = all[at].entity, mention = mention, first = first, last = last } or nil
      at = at + 1
    end
    if all[at] and all[at].mention.start < stop then
      text.note(passage.where, ("a window has over %d mentions, and the rest are passed over"):format(MOST_KNOWN))
    end
    return known
  end
end

---@param known mf.Known
---@param passage mf.Passage
---@param state mf.JointState
---@return integer from 1; 0 for a type that training did not have, which is then learnt as no entity
local function type_of(known, passage, state)
  local name = labels.canonical(state.types, known.mention.type or passage.entities[known.entity].type or "")
  return (vocabulary.ids(state.types.names)[name] or -1) + 1
end

---The known mentions come first, and then every other span up to the widest.
---@param example table
---@param known mf.Known[]
---@param widest integer
local function add_spans(example, known, widest)
  local words, first, last, priority, is_known = #example.piece, {}, {}, {}, {}
  for at, one in ipairs(known) do
    first[at], last[at], priority[at] = one.first - 1, one.last - 1, #known - at + 1
    is_known[first[at] * words + last[at]] = true
  end
  for start = 0, words - 1 do
    for stop = start, math.min(start + widest, words) - 1 do
      if not is_known[start * words + stop] then
        local at = #first + 1
        first[at], last[at], priority[at] = start, stop, 0
      end
    end
  end
  example.first, example.last, example.priority = first, last, priority
end

---@type table<integer, { head: integer[], tail: integer[] }>
local pair_lists = {}

---Every ordered pair of slots, by rows. A slot pairs with itself too, since some corpora relate a name to itself.
---@param example table
---@param slots integer
local function add_pairs(example, slots)
  local lists = pair_lists[slots] or { head = {}, tail = {} }
  for at = #lists.head, slots * slots - 1 do
    lists.head[at + 1], lists.tail[at + 1] = math.floor(at / slots), at % slots
  end
  pair_lists[slots], example.head, example.tail = lists, lists.head, lists.tail
  example.slots, example.answers = slots, math.min(slots, ANSWERS_PER_SLOT) * slots
end

---A fact holds between every mention of its head and every mention of its tail.
---@param example table
---@param known mf.Known[]
---@param gold table<integer, string[]>
---@param state mf.JointState
---@param taught table<integer, true> gets the keys of the pairs
local function add_facts(example, known, gold, state, taught)
  local ids = vocabulary.ids(state.labels.names)
  for head, from in ipairs(known) do
    for tail, to in ipairs(known) do
      local key = questions.key { head = from.entity, tail = to.entity }
      for _, relation in ipairs((from.entity ~= to.entity or head == tail) and gold[key] or {}) do
        local at = #example.fact_pair + 1
        example.fact_pair[at] = ids[relation] and (head - 1) * example.slots + tail - 1
        example.fact_relation[at], taught[key] = ids[relation], true
      end
    end
  end
end

---@param passage mf.Passage
---@param state mf.JointState
---@return mf.Example[]
function examples.to_train(passage, state)
  local list, taught, mentions_in, facts, gold = {}, {}, mention_finder(passage), questions.facts(passage, state)
  windows.each(passage, passage.entities, state, function(window, example)
    ---@cast example table
    local known = mentions_in(window)
    add_spans(example, known, state.widest)
    add_pairs(example, math.min(#known + RIVALS, #example.first))
    example.type, example.fact_pair, example.fact_relation = {}, {}, {}
    for at = 1, #example.first do
      example.type[at] = known[at] and type_of(known[at], passage, state) or 0
    end
    add_facts(example, known, gold, state, taught)
    list[#list + 1] = example
  end)
  for _, fact in ipairs(facts) do
    if not taught[questions.key(fact)] then
      text.note(passage.where, "no sentence or window holds both entities of a fact, so it is not learnt")
    end
  end
  return list
end

---The entities of a labelled passage are what is scored, so only those of an unlabelled one are given to the model.
---@param passage mf.Passage
---@return mf.Entity[]
function examples.given_entities(passage)
  return passage.facts and {} or passage.entities
end

---@param passage mf.Passage
---@param state mf.JointState
---@return mf.Example[]
---@return mf.JointWindow[] one for each
function examples.to_answer(passage, state)
  local given = examples.given_entities(passage)
  local list, read, mentions_in = {}, {}, given[1] and mention_finder(passage)
  windows.each(passage, given, state, function(window, example)
    ---@cast example table
    ---@cast window mf.JointWindow
    window.known = mentions_in and mentions_in(window) or nil
    add_spans(example, window.known or {}, window.known and 0 or state.widest)
    if example.first[1] then
      local room = window.known and MOST_KNOWN or math.min(math.ceil(#example.piece / 2) + 2, MOST_SLOTS)
      add_pairs(example, math.min(room, #example.first))
      list[#list + 1], read[#read + 1] = example, window
    end
  end)
  return list, read
end

return examples
