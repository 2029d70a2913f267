-- The corpus formats in which a sentence has several entities: Wikipedia-Wikidata and CasRel.

local host = require "moonfuse.host"
local plain = require "moonfuse.tasks.plain"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"
local tokens = require "moonfuse.tasks.common.forms.tokens"

local graph_forms = {}

local NO_PROPERTY = "P0"

---@class mf.GraphEntity: mf.Entity
---@field positions? integer[] its `tokenpositions`

---@class mf.GraphPassage: mf.Passage
---@field entities mf.GraphEntity[]
---@field wikidata? { tokens: string[], vertexSet: table[] } what it was read from

---@param value any
---@param kind type
---@return boolean
local function is_list_of(value, kind)
  for _, item in ipairs(plain.is_list(value) and value or { false }) do
    if type(item) ~= kind then
      return false
    end
  end
  return true
end

---@param where string
---@param owner table a vertex or an edge
---@param key string
---@param token_count integer
---@return integer[] positions in order
local function read_positions(where, owner, key, token_count)
  if not plain.is_list(owner[key]) then
    text.fail(where, ('"%s" must be a list of token positions, such as [3, 4]'):format(key))
  end
  local positions = {}
  for i, value in ipairs(owner[key]) do
    positions[i] = math.tointeger(value) or -1
    if positions[i] < 0 or positions[i] >= token_count then
      local cause = '"%s" has %s, which is not among the sentence\'s %d tokens, counted from 0'
      text.fail(where, cause:format(key, text.to_json(value), token_count))
    end
  end
  table.sort(positions)
  return positions
end

---The name quotes the tokens. Each run of neighbours among them is a span.
---@param where string
---@param vertex table
---@param positions integer[]
---@param sentence mf.Tokenized
---@return mf.GraphEntity
local function vertex_entity(where, vertex, positions, sentence)
  local words, spans = {}, {}
  for i, position in ipairs(positions) do
    local token = sentence:entity { position, position + 1 }
    words[i] = token.name
    if i > 1 and position <= positions[i - 1] + 1 then
      spans[#spans][2] = token.spans[1][2]
    else
      spans[#spans + 1] = token.spans[1]
    end
  end
  local name, given = table.concat(words, " "), type(vertex.lexicalInput) == "string" and vertex.lexicalInput
  if given and positions[1] and given ~= name then
    local detail = strings.quote(name) .. " for " .. strings.quote(given)
    text.note(where, 'a vertex\'s "lexicalInput" differs from its tokens, which are used', detail)
  end
  local key = type(vertex.kbID) == "string" and vertex.kbID:find "%S" and vertex.kbID or nil
  return {
    name = positions[1] and name or given or "",
    spans = spans,
    is_placed = true,
    positions = positions,
    key = key,
  }
end

---@param where string
---@param object table
---@param places table<string, integer> of the entities, by their positions
---@return mf.Fact[]
local function read_edges(where, object, places)
  if not is_list_of(object.edgeSet, "table") then
    text.fail(where, '"edgeSet" must be a list of objects with "kbID", "left" and "right"')
  end
  local function place(edge, side)
    local positions = table.concat(read_positions(where, edge, side, #object.tokens), ", ")
    return places[positions]
      or text.fail(where, ('an edge\'s "%s" is [%s], and no vertex has those "tokenpositions"'):format(side, positions))
  end
  local facts = {}
  for _, edge in ipairs(object.edgeSet) do
    local fact = { head = place(edge, "left"), tail = place(edge, "right"), relation = plain.label(where, edge.kbID) }
    if not fact.relation then
      text.fail(where, ('an edge has no label ("kbID"); "%s" means no relation'):format(NO_PROPERTY))
    end
    facts[#facts + 1] = fact.relation ~= NO_PROPERTY and fact or nil
  end
  return facts
end

---`tokens`, `vertexSet` and `edgeSet`. An edge names its ends by their token positions.
---@param where string
---@param object table
---@param context mf.FormContext
---@return mf.GraphPassage
local function wikidata(where, object, context)
  local labelled = context.labelled
  if not is_list_of(object.tokens, "string") then
    text.fail(where, 'an object with "vertexSet" needs "tokens", a list of strings')
  elseif not is_list_of(object.vertexSet, "table") then
    text.fail(where, '"vertexSet" must be a list of objects with "tokenpositions"')
  end
  local sentence = tokens.join(where, object.tokens)
  local entities, places = {}, {}
  for _, vertex in ipairs(object.vertexSet) do
    local positions = read_positions(where, vertex, "tokenpositions", #object.tokens)
    local entity, at = vertex_entity(where, vertex, positions, sentence), table.concat(positions, ", ")
    if places[at] then
      text.note(where, "two vertices have the same tokens, and count as one", strings.quote(entity.name))
    else
      entities[#entities + 1], places[at] = entity, #entities + 1
    end
  end
  return {
    where = where,
    text = sentence.text,
    entities = entities,
    facts = labelled and object.edgeSet ~= nil and read_edges(where, object, places) or nil,
    facts_key = "edgeSet",
    wikidata = not labelled and { tokens = object.tokens, vertexSet = object.vertexSet } or nil,
  }
end

---Gives a function that finds where a name first stands between spaces. Failing that, it is left to the plain form's
---looser search.
---@param sentence string
---@return fun(name: string): spans: mf.Span[]?, occurs_again: boolean?
local function occurrence_finder(sentence)
  local spaced, bytes_of, characters_before = " " .. sentence:gsub("%s", " ") .. " ", {}, {}
  local last_byte, characters = 2, 0
  for byte, word in spaced:gmatch "()([^ ]+)" do
    ---@cast byte -string, +integer
    characters, last_byte = characters + (utf8.len(spaced, last_byte, byte - 1) or 0), byte
    bytes_of[word], characters_before[byte] = bytes_of[word] or {}, characters
    table.insert(bytes_of[word], byte)
  end
  return function(name)
    local rarest, lead, starts = nil, 0, {}
    for byte, word in name:gmatch "()([^ ]+)" do
      if not rarest or #(bytes_of[word] or {}) < #rarest then
        rarest, lead = bytes_of[word] or {}, byte - 1
      end
    end
    for _, byte in ipairs(rarest or {}) do
      local first = byte - lead
      if first > 1 and spaced:sub(first - 1, first + #name) == " " .. name .. " " then
        starts[#starts + 1] = characters_before[first]
      end
    end
    return starts[1] and { { starts[1], starts[1] + utf8.len(name) } }, starts[2] ~= nil
  end
end

---The triples name each subject first, and that order must not reach a model.
---@param entities mf.Entity[]
---@param facts mf.Fact[]
local function put_in_order_of_text(entities, facts)
  local listed = table.move(entities, 1, #entities, 1, {})
  table.sort(entities, function(a, b)
    local a_start, b_start = a.spans and a.spans[1][1] or math.huge, b.spans and b.spans[1][1] or math.huge
    return a_start < b_start or a_start == b_start and a.name < b.name
  end)
  local places = vocabulary.ids(entities)
  for _, fact in ipairs(facts) do
    fact.head, fact.tail = places[listed[fact.head]] + 1, places[listed[fact.tail]] + 1
  end
end

---`text` and `triple_list`. The entities are those that the triples name.
---@param where string
---@param object table
---@return mf.GraphPassage
local function casrel(where, object)
  if type(object.text) ~= "string" then
    text.fail(where, 'an object with "triple_list" needs "text", a string')
  end
  local entities, places, by_words, ambiguous, facts = {}, {}, {}, {}, {}
  local first_occurrence = occurrence_finder(object.text)
  local function place(value)
    local name = strings.trim(plain.entity(where, { name = value }).name)
    if not places[name] then
      -- Spellings that have the same words are one entity, unless the text has each.
      local spans, occurs_again = first_occurrence(name)
      local words = table.concat((text.tokenize(name)), " ")
      local alike = by_words[words]
      if alike and not (spans and entities[alike].spans) then
        places[name], entities[alike].spans = alike, entities[alike].spans or spans
      else
        places[name], by_words[words] = #entities + 1, alike or #entities + 1
        entities[places[name]], ambiguous[places[name]] = { name = name, spans = spans }, occurs_again and name
      end
    end
    return places[name]
  end
  for i, triple in ipairs(plain.is_list(object.triple_list) and object.triple_list or { object.triple_list }) do
    local relation = plain.is_list(triple) and #triple == 3 and plain.label(where, triple[2])
    if not relation then
      text.fail(where, 'each of "triple_list" must be [subject, relation, object], not ' .. text.to_json(triple))
    end
    facts[i] = { head = place(triple[1]), tail = place(triple[3]), relation = relation }
    local name = ambiguous[facts[i].head] or ambiguous[facts[i].tail]
    if name then
      text.note(where, "a triple's entity occurs more than once, and the first is used", strings.quote(name))
    end
  end
  for _, entity in ipairs(entities) do
    entity.is_placed = entity.spans and true
  end
  if host.edition() > 1 then -- an older run must find the same examples again when it is resumed
    put_in_order_of_text(entities, facts)
  end
  return { where = where, text = object.text, entities = entities, facts = facts, is_by_name = true }
end

---@type mf.Form
graph_forms.wikidata = {
  name = "Wikipedia-Wikidata",
  read = wikidata,
  matches = function(object)
    return object.vertexSet ~= nil
  end,
}

---@type mf.Form
graph_forms.casrel = {
  name = "CasRel",
  read = casrel,
  matches = function(object)
    return object.triple_list ~= nil
  end,
}

---A passage with these facts, in the Wikipedia-Wikidata format if it came in that, and otherwise in CasRel's.
---@param passage mf.GraphPassage
---@param facts mf.Fact[]
---@return table
function graph_forms.with_facts(passage, facts)
  local source, list = passage.wikidata, {}
  for i, fact in ipairs(facts) do
    local head, tail = passage.entities[fact.head], passage.entities[fact.tail]
    list[i] = source and { kbID = fact.relation, left = head.positions, right = tail.positions }
      or { head.name, fact.relation, tail.name }
  end
  if source then
    return text.ordered(
      { tokens = source.tokens, vertexSet = source.vertexSet, edgeSet = list },
      { "tokens", "vertexSet" }
    )
  end
  return { text = passage.text, triple_list = list }
end

return graph_forms
