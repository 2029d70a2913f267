-- Joins the records that share a text, so that the same annotations train the same model in any form.

local mentions = require "moonfuse.tasks.common.mentions"
local shallow_copy = require "moonfuse.tasks.common.shallow_copy"
local text = require "moonfuse.text"

local joining = {}

---Entities are one if they stand at the same places, or if they have one name and no spans.
---@param entity mf.Entity
---@return string
function joining.identity(entity)
  if not (entity.spans or #entity.mentions == 1) or not entity.mentions[1] then
    return text.to_json(entity.name)
  end
  local places = {}
  for at, mention in ipairs(entity.mentions) do
    places[at] = mention.start .. "-" .. mention.stop
  end
  return table.concat(places, " ")
end

---@param entity mf.Entity
---@return mf.Entity
local function copy_of(entity)
  local copy = shallow_copy(entity)
  copy.is_placed = true -- its spans have been checked
  return copy
end

---@param rows mf.Passage[]
---@return mf.Entity[] entities in the order of their first mentions
---@return table<mf.Entity, integer> places of the rows' own entities among them
local function join_entities(rows)
  local entities, by_identity, owners, order = {}, {}, {}, {}
  for _, row in ipairs(rows) do
    local taken = {}
    for _, entity in ipairs(row.entities) do
      local key = joining.identity(entity)
      while taken[key] do -- a row's own two stay apart
        key = key .. "+"
      end
      if not by_identity[key] then
        by_identity[key] = rows[2] and copy_of(entity) or entity
        entities[#entities + 1], order[by_identity[key]] = by_identity[key], #entities + 1
      end
      by_identity[key].type = by_identity[key].type or entity.type
      owners[entity], taken[key] = by_identity[key], true
    end
  end
  local function rank(entity)
    local mention = entity.mentions[1] or { start = math.huge, stop = 0 }
    return mention.start, mention.stop, order[entity]
  end
  table.sort(entities, function(a, b)
    local a_start, a_stop, a_order = rank(a)
    local b_start, b_stop, b_order = rank(b)
    return a_start < b_start or a_start == b_start and (a_stop < b_stop or a_stop == b_stop and a_order < b_order)
  end)
  local places = {}
  for place, entity in ipairs(entities) do
    order[entity] = place
  end
  for entity, owner in pairs(owners) do
    places[entity] = order[owner]
  end
  return entities, places
end

---@param rows mf.Passage[] located, and of one text
---@return mf.Passage
function joining.join(rows)
  local first, entities, places = rows[1], join_entities(rows)
  local facts, asked = {}, {} ---@type mf.Fact[], mf.Pair[]?
  for _, row in ipairs(rows) do
    local own = row.entities
    for _, fact in ipairs(row.facts or {}) do
      facts[#facts + 1] = { head = places[own[fact.head]], tail = places[own[fact.tail]], relation = fact.relation }
    end
    asked = row.marked and asked or nil
    if asked then
      asked[#asked + 1] = { head = places[own[1]], tail = places[own[2]] }
    end
  end
  local joined = { where = first.where, id = first.id, title = first.title, text = first.text, words = first.words }
  joined.entities, joined.facts, joined.pairs = entities, facts, asked
  if rows[2] then
    mentions.locate(joined) -- one row's span may cut a word of another's
  end
  return joined
end

---@param records mf.Passage[]
---@return mf.Passage[][] those of each text
function joining.group(records)
  local groups, by_text = {}, {}
  for _, record in ipairs(records) do
    if not by_text[record.text] then
      by_text[record.text] = {}
      groups[#groups + 1] = by_text[record.text]
    end
    table.insert(by_text[record.text], record)
  end
  return groups
end

return joining
