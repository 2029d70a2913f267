-- The ways in which programs count the places in a text. Moonfuse counts characters from 0, with the end excluded.

local text = require "moonfuse.text"

local countings = {}

local LINE_FEED, RETURN, BYTE_ORDER_MARK = 10, 13, 0xFEFF

---The number of units that a code point takes.
local UNITS = {
  {
    name = "characters",
    width = function()
      return 1
    end,
  },
  {
    name = "UTF-16 units",
    needs = "[\240-\244]",
    width = function(code)
      return code > 0xFFFF and 2 or 1
    end,
  },
  {
    name = "bytes",
    needs = "[\128-\255]",
    width = function(code)
      return #utf8.char(code)
    end,
  },
}

---Editors and version control change a text after it was annotated. `width` is nil for what they left alone.
local CHANGES = {
  { name = "", width = function() end },
  {
    name = ", with no carriage returns or byte-order mark",
    applies = function(content)
      return content:find "\r\n" or content:find "^\u{FEFF}"
    end,
    width = function(code, previous)
      return (code == LINE_FEED and previous == RETURN or code == BYTE_ORDER_MARK and not previous) and 0 or nil
    end,
  },
  {
    name = ", with no byte-order mark",
    applies = function(content)
      return content:find "^\u{FEFF}"
    end,
    width = function(_, previous)
      return not previous and 0 or nil
    end,
  },
  {
    name = ", with two for each line ending",
    is_guess = true,
    applies = function(content)
      return content:find "\n" and not content:find "\r"
    end,
    width = function(code)
      return code == LINE_FEED and 2 or nil
    end,
  },
}

---What to add to a start and an end, so that they count from 0 with the end excluded.
countings.SHIFTS = {
  { 0, 0, "" },
  { 0, 1, ", with the end included" },
  { -1, 0, ", from 1 and with the end included" },
  { -1, -1, ", from 1" },
}

---@class mf.Counting
---@field name string
---@field recount fun(span: mf.Span): mf.Span? nil if it is not within the text

---@param content string
---@param units table one of UNITS
---@param change table one of CHANGES
---@return table<integer, integer> before the characters before each offset that lies between two of them
---@return integer length
local function characters_before(content, units, change)
  local before, offset, count, previous = { [0] = 0 }, 0, 0, nil
  for _, code in utf8.codes(content) do
    offset, count, previous = offset + (change.width(code, previous) or units.width(code)), count + 1, code
    before[offset] = count
  end
  return before, count
end

---@param content string
---@return table<integer, integer> starts of the runs between spaces, from 0
---@return table<integer, integer> stops of those before each
local function word_edges(content)
  local starts, stops, count, byte, characters = {}, {}, 0, 1, 0
  for first, after in content:gmatch "()%S+()" do
    ---@cast first -string, +integer
    ---@cast after -string, +integer
    starts[count] = characters + (utf8.len(content, byte, first - 1) or 0)
    characters, byte = starts[count] + (utf8.len(content, first, after - 1) or 0), after
    count, stops[count + 1] = count + 1, characters
  end
  return starts, stops
end

---A span with `only_starts` has the size of its name in characters, whatever its start counts.
---@param name string
---@param starts table<integer, integer>
---@param stops table<integer, integer>
---@param length integer
---@param shift table
---@return mf.Counting
local function counting(name, starts, stops, length, shift)
  local function recount(span)
    local start = starts[span[1] + shift[1]]
    local stop = span.only_starts and start and start + span[2] - span[1] or stops[span[2] + shift[2]]
    return start and stop and start < stop and stop <= length and { start, stop, type = span.type } or nil
  end
  return { name = name .. shift[3], recount = recount }
end

---@param content string
---@param visit fun(units: table, change: table)
local function each_scale(content, visit)
  for _, change in ipairs(CHANGES) do
    for _, units in ipairs((not change.applies or change.applies(content)) and UNITS or {}) do
      if content:find(units.needs or "") then
        visit(units, change)
      end
    end
  end
end

---All the countings that could differ for this text.
---@param content string
---@return mf.Counting[] the documented one first, and those without a shift before those with one
function countings.of(content)
  local scales, list, length = {}, {}, utf8.len(content) or 0
  each_scale(content, function(units, change)
    local before = characters_before(content, units, change)
    scales[#scales + 1] = { units.name .. change.name, before, before }
  end)
  scales[#scales + 1] = { "words", word_edges(content) }
  for _, shift in ipairs(countings.SHIFTS) do
    for _, scale in ipairs(scales) do
      list[#list + 1] = counting(scale[1], scale[2], scale[3], length, shift)
    end
  end
  return list
end

---The countings that an editor in a browser may have used, for spans that have no names to confirm a guess.
---@param content string
---@param own string the units of that editor
---@return mf.Counting[] its own first
function countings.of_editors(content, own)
  local list = {}
  each_scale(content, function(units, change)
    if units.name ~= "bytes" and not change.is_guess then
      local before, length = characters_before(content, units, change)
      local name = units.name .. change.name
      table.insert(list, name == own and 1 or #list + 1, counting(name, before, before, length, countings.SHIFTS[1]))
    end
  end)
  return list
end

---@param span mf.Span
---@param slice fun(start: integer, stop: integer): string
---@param length integer
---@return boolean
function countings.cuts_a_word(span, slice, length)
  for _, at in ipairs { span[1], span[2] } do
    if at > 0 and at < length then
      local before, after = slice(at - 1, at), slice(at, at + 1)
      if #text.tokenize(before) + #text.tokenize(after) > #text.tokenize(before .. after) then
        return true
      end
    end
  end
  return false
end

return countings
