-- The plain form that every relation task reads: a text, its entities and the relations between them.

local countings = require "moonfuse.tasks.common.countings"
local mentions = require "moonfuse.tasks.common.mentions"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local plain = {}

---@alias mf.Span [integer, integer] characters from 0, with the end excluded

---@class mf.Entity
---@field name string as the user wrote it
---@field names? string[] those of all its mentions, if it has several
---@field spelling? string its name as the text has it, if that differs
---@field key? string its identity across texts, if that is not its name
---@field type? string
---@field spans? mf.Span[] without them, the name's occurrences are its mentions. A span may have its own `type`
---@field is_placed? boolean whether its spans are beyond doubt, and so are not checked against its name
---@field confidence? number of one that a model found
---@field mentions? mf.Mention[] in the order of the text, once it is located

---@class mf.Fact: mf.Pair
---@field relation string

---The record that every reader gives: a text, its entities and its facts.
---@class mf.Passage
---@field where string "file:line"
---@field id? string|number
---@field title? string
---@field key? string its identity, if that is not its text
---@field text string
---@field quoted? string the text as the user wrote it, if that differs
---@field entities mf.Entity[]
---@field facts? mf.Fact[] nil if it is unlabelled
---@field facts_key? string what its form calls the facts, if not "relations"
---@field marked? boolean whether it is a row, where only the pair (1, 2) is in question
---@field is_in_table? boolean
---@field is_by_name? boolean whether its entities are only the names in its facts, which are then compared as strings
---@field pairs? mf.Pair[] of rows that were joined: the pairs that they ask about
---@field words? string[]
---@field too_large? string why the model passes over it

---@param value any
---@return boolean
function plain.is_list(value)
  return type(value) == "table" and (next(value) == nil or #value > 0)
end

---@param where string
---@param span any
---@param size? integer
---@param units? string what `size` counts
---@return mf.Span
function plain.span(where, span, size, units)
  local is_pair = plain.is_list(span) and #span == 2
  local start, stop = is_pair and math.tointeger(span[1]), is_pair and math.tointeger(span[2])
  if not (start and stop and 0 <= start and start <= stop and (not size or start < stop and stop <= size)) then
    local within = size and (" within the text's %d %s"):format(size, units) or ""
    local cause = "the span %s is not [start, end]%s, counted from 0 with the end excluded"
    text.fail(where, cause:format(text.to_json(span), within))
  end
  return { start, stop }
end

---A label without stray spaces, or nil if there is none. Data frames write the label 3 as 3.0.
---@param where string
---@param value any
---@return string?
function plain.label(where, value)
  if value ~= nil and type(value) ~= "string" and not math.tointeger(value) then
    text.fail(where, 'a "relation" must be a name, not ' .. text.to_json(value))
  end
  local label = strings.trim((tostring(value or ""):gsub("\u{A0}", " "))):gsub(" ?%( ?(e%d) ?, ?(e%d) ?%)$", "(%1,%2)")
  return label:match "^(%d+)%.0+$" or label ~= "" and label or nil
end

---An entity's type, or nil if it has none.
---@param where string
---@param value any
---@return string?
function plain.type(where, value)
  if value ~= nil and type(value) ~= "string" and not math.tointeger(value) then
    text.fail(where, 'an entity\'s "type" must be a name, not ' .. text.to_json(value))
  end
  return plain.label(where, value)
end

---The usual keys for an entity's parts.
local KEYS = {
  name = { "name", "text", "word", "mention" },
  type = { "type", "label" },
  spans = { "spans", "span", "offsets", "offset", "char_span", "pos", "position" },
  start = { "start", "start_offset", "start_char", "char_start", "start_idx", "start_index", "start_pos", "begin" },
  stop = { "end", "end_offset", "end_char", "char_end", "end_idx", "end_index", "end_pos", "stop" },
}

---A string in place of spans, such as the part of speech "NOUN", is something else.
---@param object table
---@param part string
---@return any
local function part_of(object, part)
  for _, key in ipairs(KEYS[part]) do
    local value = object[key]
    if
      value ~= nil and not (part == "spans" and key ~= "spans" and type(value) == "string" and not value:find "%d")
    then
      return value
    end
  end
  return nil
end

---@param where string
---@param start any
---@param stop any
---@param name? string
---@return mf.Span
local function span_from(where, start, stop, name)
  if not math.tointeger(start) or not math.tointeger(stop) and (stop ~= nil or not name) then
    local cause = "an entity's start and end must be whole numbers, not %s and %s"
    text.fail(where, cause:format(text.to_json(start), text.to_json(stop)))
  elseif stop or not name then
    return plain.span(where, { start, stop })
  end
  local span = plain.span(where, { start, math.tointeger(start) + (utf8.len(strings.trim(name or "")) or 0) })
  span["only_starts"] = true
  return span
end

---Whether they lie within the text is for `locate` to say.
---@param where string
---@param value table
---@param name? string
---@return mf.Span[]?
local function read_spans(where, value, name)
  local start, stop, given = part_of(value, "start"), part_of(value, "stop"), part_of(value, "spans")
  if value.spans == nil and (start or stop or math.tointeger(given)) then
    return { span_from(where, start or given, stop, name) }
  elseif given ~= nil and (not plain.is_list(given) or value.spans and type(given[1]) == "number") then
    text.fail(where, '"spans" must be a list of pairs, such as [[0, 3]]')
  end
  local spans = {}
  for i, span in ipairs(given and type(given[1]) == "number" and { given } or given or {}) do
    local is_object = type(span) == "table" and part_of(span, "start")
    spans[i] = is_object and span_from(where, is_object, part_of(span, "stop"), name) or plain.span(where, span)
  end
  return spans[1] and spans
end

---With no name to check them against, spans that cut a word were probably counted in some other way.
---@param where string
---@param spans mf.Span[]
---@param slice fun(start: integer, stop: integer): string
---@param length integer
---@return string
local function name_at(where, spans, slice, length)
  for _, span in ipairs(spans) do
    plain.span(where, span, length, "characters")
    local stretch = slice(span[1], span[2])
    if not stretch:find "%S" or countings.cuts_a_word(span, slice, length) then
      local cause = "the span [%d, %d] is %s, which is not whole words; spans count characters from 0, "
        .. "with the end excluded. If it is right, give the entity's name too"
      text.fail(where, cause:format(span[1], span[2], strings.quote(stretch)))
    end
  end
  return strings.trim(slice(spans[1][1], spans[1][2]))
end

---@param content string
---@return fun(where: string, value: any): mf.Entity read as `plain.entity`, and also one that has spans but no name
function plain.entities_in(content)
  local slice, length = nil, 0
  return function(where, value)
    local spans = type(value) == "table" and part_of(value, "name") == nil and read_spans(where, value)
    if not spans then
      return plain.entity(where, value)
    elseif not slice then
      slice, length = strings.slicer(content)
    end
    local name = name_at(where, spans, slice, length)
    return { name = name, type = plain.type(where, part_of(value, "type")), spans = spans, is_placed = true }
  end
end

---@param where string
---@param value any an object, or just a name
---@return mf.Entity
function plain.entity(where, value)
  value = type(value) == "table" and value or { name = value }
  local name = part_of(value, "name")
  name = math.type(name) == "integer" and tostring(name) or name
  if type(name) ~= "string" or not name:find "%S" then
    text.fail(where, 'each entity needs a "name"')
  end
  return { name = name, type = plain.type(where, part_of(value, "type")), spans = read_spans(where, value, name) }
end

---@param where string
---@param value any
---@param entities any[] as the file has them
---@return mf.Fact
local function read_fact(where, value, entities)
  local relation = type(value) == "table" and plain.label(where, value.relation or value.type or value.label)
  if not relation then
    text.fail(where, 'each of "relations" needs a "head", a "tail" and a "relation"')
  end
  local function place(side)
    local number = math.tointeger(value[side])
    if not number or number < 0 or number >= #entities then
      local cause = 'a relation\'s "%s" is %s, but must be the place of one of the %d entities, counted from 0'
      text.fail(where, cause:format(side, text.to_json(value[side]), #entities))
    end
    local id = type(entities[number + 1]) == "table" and entities[number + 1].id
    if math.type(id) and id ~= number then
      text.note(where, 'a relation\'s "head" and "tail" are read as places in "entities", from 0, and not as their ids')
    end
    return number + 1
  end
  return { head = place "head", tail = place "tail", relation = tostring(relation) }
end

---@param where string
---@param object table with a list of `entities`
---@return mf.Fact[]? nil if it has no `relations`
function plain.facts(where, object)
  if object.relations ~= nil and not plain.is_list(object.relations) then
    text.fail(where, '"relations" must be a list')
  end
  local facts = object.relations and {}
  for i, fact in ipairs(object.relations or {}) do
    facts[i] = read_fact(where, fact, object.entities)
  end
  return facts
end

---@param where string
---@param object table
---@return mf.Passage
function plain.read(where, object)
  if not plain.is_list(object.entities) then
    text.fail(where, '"entities" must be a list, such as [{"name": "kettle"}, {"name": "lid"}]')
  end
  local passage, read_entity = { where = where, text = object.text, entities = {} }, plain.entities_in(object.text)
  for i, entity in ipairs(object.entities) do
    passage.entities[i] = read_entity(where, entity)
  end
  passage.facts = plain.facts(where, object)
  return passage
end

plain.locate = mentions.locate

---The characters of a located entity's mention that ends at a word.
---@param _ mf.Passage
---@param entity mf.Entity
---@param last integer
---@return mf.Span?
function plain.span_of_mention(_, entity, last)
  for _, mention in ipairs(entity.mentions) do
    if mention.last == last then
      return { mention.start, mention.stop }
    end
  end
  return nil
end

return plain
