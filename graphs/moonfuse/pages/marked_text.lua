-- A text with its entities marked. Each end of a relation is tagged with that relation's number.
local html = require "moonfuse.html"
local strings = require "moonfuse.tasks.common.strings"

local e = html.element

local MOST_TAGS = 6 -- on one mention, past which they would hide the text

---@alias mf.TextMark { start: integer, stop: integer, entity: mf.ShownEntity, order: integer }

---@param shown mf.Shown
---@return table<string, string[]> by span
local function list_tags(shown)
  local tags = {}
  local function add(span, tag)
    local key = span and span[1] .. "-" .. span[2] or ""
    tags[key] = tags[key] or {}
    tags[key][#tags[key] + 1] = #tags[key] < MOST_TAGS and tag or nil
  end
  for number, relation in ipairs(shown.relations) do
    add(relation.head_span, number .. "→")
    add(relation.tail_span, "→" .. number)
  end
  return tags
end

---@param shown mf.Shown
---@param length integer
---@return mf.TextMark[] each before those that lie in it
local function list_marks(shown, length)
  local marks = {}
  for _, entity in ipairs(shown.entities) do
    for _, span in ipairs(entity.spans) do
      local mark = { start = span[1], stop = span[2], entity = entity, order = #marks }
      marks[#marks + 1] = 0 <= span[1] and span[1] < span[2] and span[2] <= length and mark or nil
    end
  end
  table.sort(marks, function(a, b)
    return a.start < b.start or a.start == b.start and (a.stop > b.stop or a.stop == b.stop and a.order < b.order)
  end)
  return marks
end

---HTML cannot cross two marks, so the later is left out.
---@param shown mf.Shown
---@param class_of fun(type: string?): string
---@return any[] markup
return function(shown, class_of)
  local slice, length = strings.slicer(shown.text)
  local marks, tags, next_mark = list_marks(shown, length), list_tags(shown), 1
  local function stretch(done, stop)
    local parts = {}
    while marks[next_mark] and marks[next_mark].start < stop do
      local mark = marks[next_mark]
      next_mark = next_mark + 1
      if mark.stop <= stop then
        local entity, own = mark.entity, tags[mark.start .. "-" .. mark.stop]
        local title = entity.score and ("%s %.2f"):format(entity.type or "entity", entity.score) or entity.type
        parts[#parts + 1] = slice(done, mark.start)
        parts[#parts + 1] = e("mark", { class = class_of(entity.type), title = title, stretch(mark.start, mark.stop) })
        parts[#parts + 1], done = own and e("sup", { table.concat(own, " ") }) or "", mark.stop
      end
    end
    parts[#parts + 1] = slice(done, stop)
    return parts
  end
  return stretch(0, length)
end
