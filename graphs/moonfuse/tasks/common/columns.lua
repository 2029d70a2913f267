-- Which of a table's columns, or of an object's keys, holds what.

local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local columns = {}

---The spellings of each column, likeliest first. The first two are equally likely. The others count only if the header
---has another known column.
local SINGLES = {
  { column = "id", "id" },
  { column = "text", "text", "sentence", "sent", "sentencetext", "context", "content", "passage", "document" },
  { column = "relation", "relation", "label", "predicate", "relationtype", "relationlabel", "relationship", "rel" },
}

local SIDES = { "head", "tail" }
local SIDE_NAMES = {
  { "head", "tail" },
  { "subject", "object" },
  { "subj", "obj" },
  { "entity1", "entity2" },
  { "e1", "e2" },
  { "ent1", "ent2" },
  { "arg1", "arg2" },
  { "entitya", "entityb" },
  { "h", "t" },
  { "source", "target" },
}

---What may follow a side's name, or come before it.
local FIELDS = {
  { suffix = "", "", "name", "text", "entity", "mention", "word" },
  {
    suffix = "_start",
    "start",
    "begin",
    "startoffset",
    "startchar",
    "charstart",
    "startidx",
    "startindex",
    "startpos",
  },
  { suffix = "_end", "end", "stop", "endoffset", "endchar", "charend", "endidx", "endindex", "endpos" },
  { suffix = "_span", "span", "offset", "offsets", "pos", "position", "charspan", "charoffset" },
  { suffix = "_type", "type", "entitytype", "label", "ner" },
}

---For each spelling of a side's column: its pair of names, side and field, as places in the lists above.
---@type table<string, { pair: integer, side: integer, field: integer, rank: integer }>
local SPELLINGS = {}
local KNOWN = { id = true, text = true, relation = true }
for field, words in ipairs(FIELDS) do
  for side, own in ipairs(SIDES) do
    KNOWN[own .. words.suffix] = true
    for pair, names in ipairs(SIDE_NAMES) do
      for rank, word in ipairs(words) do
        local meaning = { pair = pair, side = side, field = field, rank = rank }
        SPELLINGS[names[side] .. word], SPELLINGS[word .. names[side]] = meaning, meaning
        SPELLINGS[word .. side] = names[side] == "e" .. side and word ~= "" and meaning or SPELLINGS[word .. side]
      end
    end
  end
end

---"Head Start", "headStart" and "head_start" are one. A leading mark stays, since "_id" is a database's.
---@param cell string
---@return string
function columns.spelling(cell)
  local folded = cell:find "[\128-\255]" and table.concat((text.tokenize(cell))) or cell:lower():gsub("%s", "")
  return (folded:gsub("(%w)%p+", "%1"))
end

---@alias mf.Mapping table<string, string> the user's name for each column that has one

---@param given? string the value of --columns
---@return mf.Mapping
function columns.mapping(given)
  local mapping, latest = {}, nil
  for part in (given and given .. "," or ""):gmatch "(.-)," do
    local key, name = part:match "^%s*([%w_]+)%s*=(.*)$"
    local column = key and key:lower():gsub("_offset$", "_start") or nil
    if not utf8.len(part) or not (column or latest) or column and not KNOWN[column] then
      text.fail(
        "--columns",
        "expected pairs such as text=Sentence,head=Drug. The keys are text, head, tail, relation and id, "
          .. "and head_ or tail_ with start, end, span or type"
      )
    elseif mapping[column] then
      text.fail("--columns", column .. " is given twice")
    elseif column then
      mapping[column], latest = strings.trim(name), column
    elseif latest then
      mapping[latest] = mapping[latest] .. "," .. part -- a name may hold a comma
    end
  end
  return mapping
end

---The columns while they are sought.
---@class mf.ColumnSearch
---@field cells string[]
---@field spelt (string|false)[] false for those that are taken
---@field found table<string, integer>
---@field repeated? string
---@field exact_wins boolean
local Search = {}
Search.__index = Search

---Takes the cell of lowest rank for a column. Of two that tie, one that is exactly the column's name may win.
---@param column string
---@param rank_of fun(spelling: string, place: integer): integer?
function Search:choose(column, rank_of)
  local best, least, is_tied = nil, math.huge, false
  for place, spelling in ipairs(self.found[column] and {} or self.spelt) do
    local rank = spelling and rank_of(spelling, place)
    rank = rank and self.exact_wins and self.cells[place] == column and -1 or rank
    if rank and rank <= least then
      best, least, is_tied = place, rank, rank == least
    end
  end
  if best then
    self.found[column], self.spelt[best], self.repeated = best, false, self.repeated or is_tied and column or nil
  end
end

---@param most integer of each column's spellings to try
function Search:singles(most)
  for _, names in ipairs(SINGLES) do
    self:choose(names.column, function(spelling)
      for rank = 1, math.min(most, #names) do
        if names[rank] == spelling then
          return math.max(rank, 2)
        end
      end
    end)
  end
end

---Beside a "relation_type", a "label" is as often a mark of right or wrong.
function Search:doubt_label()
  for _, spelling in ipairs(columns.spelling(self.cells[self.found.relation] or "") == "label" and self.spelt or {}) do
    for _, name in ipairs(SINGLES[3]) do
      self.repeated = self.repeated or name == spelling and "relation" or nil
    end
  end
end

---For each field, the first pair of names that has it on both sides; and the pair that the entities come from.
---@return table<integer, integer> by_field
---@return integer? own
function Search:complete_pairs()
  local sides, by_field = {}, {}
  for _, spelling in ipairs(self.spelt) do
    local meaning = SPELLINGS[spelling]
    if meaning then
      local key = meaning.pair * #FIELDS + meaning.field
      if sides[key] == 3 - meaning.side then
        by_field[meaning.field] = math.min(by_field[meaning.field] or meaning.pair, meaning.pair)
      end
      sides[key] = sides[key] or meaning.side
    end
  end
  return by_field, by_field[1] or by_field[2] or by_field[4]
end

---"source" and "object" mean many things, so a name counts only with its partner, unless it is head or tail.
function Search:sides()
  local by_field, own = self:complete_pairs()
  own = not (self.found.head and self.found.tail) and own or 1
  for field, words in ipairs(FIELDS) do
    for side, name in ipairs(SIDES) do
      self:choose(name .. words.suffix, function(spelling)
        local meaning = SPELLINGS[spelling]
        if meaning and meaning.field == field and meaning.side == side then
          return meaning.pair == own and meaning.rank
            or meaning.pair == by_field[field] and #words + meaning.rank
            or nil
        end
      end)
    end
  end
end

---@param cells string[]
---@param mapping mf.Mapping
---@param exact_wins? boolean whether "text" beside "sentence" is the text, and not a repeat
---@return table<string, integer> places of the columns that are there
---@return string? repeated a column that two cells name
function columns.find(cells, mapping, exact_wins)
  local search = setmetatable({ cells = cells, spelt = {}, found = {}, exact_wins = exact_wins == true }, Search)
  local has_sides = false
  for place, cell in ipairs(cells) do
    search.spelt[place] = columns.spelling(cell)
    has_sides = has_sides or SPELLINGS[search.spelt[place]] ~= nil
  end
  for _, column in ipairs(columns.sorted_keys(mapping)) do
    local wanted = columns.spelling(mapping[column])
    search:choose(column, function(spelling, place)
      return strings.trim(cells[place]) == mapping[column] and -2 or spelling == wanted and 0 or nil
    end)
  end
  search:singles(2)
  if has_sides then
    search:sides()
  end
  if next(search.found) then
    search:singles(math.maxinteger)
  end
  if not mapping.relation then
    search:doubt_label()
  end
  return search.found, search.repeated
end

---@param object table
---@return string[]
function columns.sorted_keys(object)
  local keys = {}
  for key in pairs(object) do
    keys[#keys + 1] = type(key) == "string" and key or nil
  end
  table.sort(keys)
  return keys
end

---The objects of a file mostly have the same keys, so the last search is kept.
---@type { keys: string?, mapping: mf.Mapping?, found: table<string, integer>?, repeated: string? }
local last = {}

---Reads a JSON object as a row.
---@param where string
---@param object table
---@param mapping mf.Mapping
---@return table<string, any>
function columns.row_of(where, object, mapping)
  local keys, row = columns.sorted_keys(object), {}
  local joined = table.concat(keys, "\0")
  if last.keys ~= joined or last.mapping ~= mapping then
    local places, twice = columns.find(keys, mapping, true)
    last = { keys = joined, mapping = mapping, found = places, repeated = twice }
  end
  local found, repeated = last.found or {}, last.repeated
  if repeated then
    text.fail(where, ('the object has two keys for "%s"; --columns %s=KEY chooses one'):format(repeated, repeated))
  end
  for column, place in pairs(found) do
    row[column] = object[keys[place]]
  end
  return row
end

---Some names, for a message.
---@param names string[]
---@return string
function columns.list(names)
  local shown = {}
  for at = 1, math.min(#names, 12) do
    shown[at] = strings.quote(strings.trim(names[at]))
  end
  return table.concat(shown, ", ") .. (#names > #shown and (" and %d more"):format(#names - #shown) or "")
end

---Refuses a header that lacks a column which is needed or mapped, or has one twice.
---@param where string
---@param header mf.Header
---@param mapping mf.Mapping
---@param needs_relation boolean
function columns.check(where, header, mapping, needs_relation)
  local function refuse(lack, column)
    local cause = "%s; it has %s, and --columns %s=NAME names that column"
    text.fail(where, cause:format(lack, columns.list(header.cells), column))
  end
  for _, column in ipairs(columns.sorted_keys(mapping)) do
    local place, name = header.columns[column], mapping[column]
    local is_there = place and columns.spelling(header.cells[place]) == columns.spelling(name)
    if not is_there and (needs_relation or column ~= "relation") then
      refuse("the header has no " .. strings.quote(name), column)
    end
  end
  if header.repeated then
    refuse(('the header has two columns for "%s"'):format(header.repeated), header.repeated)
  elseif not header.columns.text then
    refuse('the header has no "text" column', "text")
  elseif needs_relation and not header.columns.relation then
    refuse('the file has no labels, which only `predict` does without: the header has no "relation"', "relation")
  end
end

return columns
