-- A source whose entries are read one at a time, so that in `predict` a bad one costs only itself.
--
-- Faults are held back until some entry has been read. If none can be, the file is in no known form, and one message
-- says so. A folder has shown its form by the names of its files.

local text = require "moonfuse.text"

local entries = {}

local MAX_HELD_FAULTS = 100 -- a round figure: more would delay that message, and fewer would give up on a bad start

---@alias mf.Line { number: integer, text: string }

---@class mf.Entries: mf.Source
---@field count integer of the entries so far, good or bad
---@field has_json_lines? boolean whether some JSON value has ended on the line where it began
---@field package tell? fun(message: string) nil if a fault stops the reading
---@field package held? string[] nil once an entry has been read
---@field package returned mf.Line[] to be read again, last first
---@field package garbled table<integer, string> messages for the lines that are not UTF-8
local Entries = {}
Entries.__index = Entries

---@param source mf.Source
---@param goes_on boolean
---@return mf.Entries
local function open(source, goes_on)
  local self = { name = source.name, labelled = source.labelled, typed = source.typed, count = 0 }
  self.is_file = source.is_file
  self.tell, self.held = goes_on and source.report or nil, not (source.typed or source.files) and {} or nil
  self.returned, self.garbled = {}, {}
  local next_line = self.tell and source.any_lines or source.lines
  function self.lines()
    local again = table.remove(self.returned)
    if again then
      return again.number, again.text
    end
    local number, line, fault = next_line()
    if number then
      self.garbled[number] = fault
    end
    return number, line
  end
  return setmetatable(self, Entries) --[[@as mf.Entries]]
end

---@param source mf.Source
---@return mf.Entries itself if it is one; any other stops at its first fault
function entries.of(source)
  return getmetatable(source) == Entries and source --[[@as mf.Entries]] or open(source, false)
end

---@param source mf.Source
---@param read fun(input: mf.Entries)
function entries.read(source, read)
  local input = open(source, true)
  read(input)
  if input.held and input.held[1] then
    input:give_up()
  end
end

---@package
function Entries:give_up()
  local first, others = self.held[1], #self.held - 1
  self.tell = nil
  text.fail(others > 0 and ("%s\nNone of the next %d entries can be read either."):format(first, others) or first)
end

---Runs a function, whose fault is reported or else stops the reading.
---@param read function
---@param ... any
---@return boolean succeeded
function Entries:tolerate(read, ...)
  if not self.tell then
    read(...)
    return true
  end
  local fault = text.catch(read, ...)
  if fault and not self.tell then
    text.fail(fault) -- an entry within this one gave up
  elseif fault and self.held then
    self.held[#self.held + 1] = fault
    if #self.held > MAX_HELD_FAULTS then
      self:give_up()
    end
  elseif fault then
    self.tell(fault)
  end
  return not fault
end

---As `tolerate`, for one entry, which keeps its number if it is bad. The function calls `accept` for a good one.
---@param read function
---@param ... any
---@return boolean succeeded
function Entries:attempt(read, ...)
  local number = self.count + 1
  local succeeded = self:tolerate(read, ...)
  self.count = succeeded and self.count or math.max(self.count, number)
  return succeeded
end

---Counts an entry that has been read.
---@return string id for one that has none
function Entries:accept()
  for _, fault in ipairs(self.held or {}) do
    self.tell(fault)
  end
  self.held, self.count = nil, self.count + 1
  return tostring(self.count)
end

---Fails if an entry has some of the bytes that were not UTF-8.
---@param raw string
---@param first integer of its lines
---@param last? integer
function Entries:check_encoding(raw, first, last)
  for number = first, next(self.garbled) and raw:find("\26", 1, true) and (last or first) or 0 do
    if self.garbled[number] then
      text.fail(self.garbled[number])
    end
  end
end

---Has lines read again, which a bad entry took for its own.
---@param lines mf.Line[]
function Entries:put_back(lines)
  for at = #lines, 1, -1 do
    self.returned[#self.returned + 1] = lines[at]
  end
end

return entries
