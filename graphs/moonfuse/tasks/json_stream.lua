-- Reads JSON objects one at a time, so that a large array is never in memory whole.
--
-- The parser reads each object, and says where it ends. This file walks the commas between them, and finds the next
-- entry after a bad one.

local entries = require "moonfuse.tasks.common.entries"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local json_stream = {}

local MAX_OBJECT_BYTES = 256 * 1024 * 1024 -- the same as for a line
local MAX_MARGIN_BYTES = 10000 -- further along a line, columns count from the object, as counting them all is slow

---@alias mf.VisitObject fun(object: table, where: string, keys: string[])

---A place in a source.
---@class mf.JsonCursor
---@field source mf.Entries
---@field number integer of the line
---@field line string
---@field at integer the next byte
---@field is_among_lines boolean whether the value began as a line of JSON lines does
local Cursor = {}
Cursor.__index = Cursor

---A line of JSON lines that was cut short must not swallow the next.
---@return boolean moved false at the end of the source, or of such a line
function Cursor:next_line()
  local number, line = self.source.lines()
  if not (number and line) then
    return false
  elseif self.is_among_lines and line:find "^[{[<%a\128-\255]" then
    self.source:put_back { { number = number, text = line } }
    return false
  end
  self.number, self.line, self.at = number, line, 1
  return true
end

---Moves to the next byte that is not a space.
---@return string byte empty at the end of the source
function Cursor:peek()
  while not self.line:find("%S", self.at) do
    if not self:next_line() then
      return ""
    end
  end
  self.at = self.line:find("%S", self.at) --[[@as integer]]
  return self.line:sub(self.at, self.at)
end

---@param wanted string
function Cursor:fail(wanted)
  local ending = self.is_among_lines and "the end of the line" or "the end of the file"
  local found = self:peek() == "" and ending or strings.quote(self.line:sub(self.at))
  text.fail(strings.where(self.source, self.number), ("bad JSON: expected %s, not %s"):format(wanted, found))
end

---Whether the line ends where an object of several lines would break. If not, an open object was cut short, and its
---fault must not wait for another line.
---@return boolean
function Cursor:may_wrap()
  return self.line:sub(-100):find "[{[,]%s*$" ~= nil
end

---What the parser made of the text at an opening brace.
---@class mf.ParsedObject
---@field object? table nil if the text is not JSON
---@field keys string[] in the order of the text
---@field problem? string nil if the lines ran out first
---@field column? integer of the problem
---@field lines mf.Line[] those that it took, from the one with the brace
---@field first integer the byte of the brace
---@field after integer the byte of the last line where the parser stopped

---Parses the object that starts here, and moves to where the parser stopped.
---@param may_wrap boolean whether it may go on in the next line
---@return mf.ParsedObject
function Cursor:parse(may_wrap)
  local lines, first, bytes = { { number = self.number, text = self.line } }, self.at, 0
  local function next_line()
    if not (may_wrap and self:next_line()) then
      return nil
    end
    lines[#lines + 1], bytes = { number = self.number, text = self.line }, bytes + #self.line + 1
    if bytes > MAX_OBJECT_BYTES then
      local where = strings.where(self.source, lines[1].number)
      text.fail(where, "the JSON object that starts here is over the limit of 256 MiB")
    end
    return self.line
  end
  local after, object, detail, column = text.read_json_object(self.line, first, next_line)
  self.at = after
  local parsed = { object = object, column = column, lines = lines, first = first, after = after }
  parsed.keys, parsed.problem = type(detail) == "table" and detail or {}, type(detail) == "string" and detail or nil
  return parsed
end

---Fails with the place and the cause of a parser's problem.
---@param source mf.Entries
---@param parsed mf.ParsedObject
local function refuse(source, parsed)
  local start, last = parsed.lines[1], parsed.lines[#parsed.lines]
  if not parsed.problem or parsed.lines[2] and parsed.lines[2].text:find "^{" then
    text.fail(strings.where(source, start.number), "bad JSON: the object that starts here is not closed")
  end
  source:check_encoding(last.text:sub(last == start and parsed.first or 1, parsed.after), last.number)
  local margin = last == start and parsed.first < MAX_MARGIN_BYTES and utf8.len(start.text, 1, parsed.first - 1) or 0
  local within = last ~= start and (", in the object that starts on line %d"):format(start.number) or ""
  local cause = ("bad JSON: %s (column %d)%s"):format(parsed.problem, margin + parsed.column, within)
  text.fail(strings.where(source, last.number), cause)
end

---Moves past an item of an array that is not JSON.
---@param parsed mf.ParsedObject
function Cursor:skip_item(parsed)
  local start, depth = parsed.lines[1], 0
  self.source:put_back(table.move(parsed.lines, 2, #parsed.lines, 1, {}))
  self.number, self.line, self.at = start.number, start.text, parsed.first
  repeat
    local last, still_open = text.skip_bad_json(self.line, self.at, depth)
    self.at, depth = last + 1, still_open
  until depth <= 0 or not self:next_line()
end

---Reads the item of an array that starts here.
---@param where string
---@param visit mf.VisitObject
function Cursor:item(where, visit)
  local parsed = self:parse(true)
  if parsed.object then
    self.source:attempt(visit, parsed.object, where, parsed.keys)
    return
  end
  self:skip_item(parsed)
  if self.is_among_lines and not self.line:find("%S", self.at) then
    refuse(self.source, parsed) -- the line was cut, and its array's missing bracket is not a second fault
  end
  self.source:attempt(refuse, self.source, parsed)
end

---Reads the array that starts here.
---@param visit mf.VisitObject
function Cursor:array(visit)
  local count = 0
  self.at = self.at + 1
  while self:peek() ~= "]" do
    if count > 0 then
      if self:peek() ~= "," then
        self:fail(("a comma or ] after item %d"):format(count))
      end
      self.at = self.at + 1
    end
    count = count + 1
    if self:peek() ~= "{" then
      self:fail(("an object as item %d"):format(count))
    end
    self:item(("%s: item %d"):format(self.source.name, count), visit)
  end
  self.at = self.at + 1
end

---After an object that is not JSON, finds the next entry. That is the first line with a brace at its margin, even if
---the parser took it for a part of the object.
---@param parsed mf.ParsedObject
function Cursor:skip_entry(parsed)
  local lines = parsed.lines
  for at = 2, #lines do
    if lines[at].text:find "^{" then
      return self.source:put_back(table.move(lines, at, #lines, 1, {}))
    end
  end
  self.is_among_lines = true
  local has_more_lines = (lines[2] or self:may_wrap()) and not self.source.typed
  while has_more_lines do
    has_more_lines = self:next_line()
  end
end

---Reads the object that starts here, outside any array.
---@param visit mf.VisitObject
---@return boolean is_json
function Cursor:entry(visit)
  local parsed = self:parse(self:may_wrap())
  if parsed.object then
    self.source:attempt(visit, parsed.object, strings.where(self.source, parsed.lines[1].number), parsed.keys)
    return true
  end
  self.source:attempt(refuse, self.source, parsed)
  self:skip_entry(parsed)
  return false
end

---@param visit mf.VisitObject
---@return boolean is_json
function Cursor:value(visit)
  local byte, source = self:peek(), self.source
  if byte == "{" then
    return self:entry(visit)
  elseif byte ~= "[" then
    return source:tolerate(self.fail, self, "an object or an array")
  elseif self.is_among_lines then
    return source:attempt(self.array, self, visit)
  end
  self:array(visit) -- once its commas and brackets are wrong, nothing says where the next item starts
  return true
end

---Visits the objects that start on a line, alone or in arrays. It reads on only until they close.
---@param source mf.Source
---@param number integer
---@param line string the last that the source gave
---@param visit mf.VisitObject
function json_stream.read(source, number, line, visit)
  local input = entries.of(source)
  local cursor = setmetatable({ source = input, number = number, line = line, at = 1 }, Cursor)
  cursor.is_among_lines = (input.has_json_lines or input.typed) and not line:find "^%s*[{[]%s*$" or false
  while cursor.line:find("%S", cursor.at) and cursor:value(visit) do
    input.has_json_lines = input.has_json_lines or cursor.number == number
  end
end

return json_stream
