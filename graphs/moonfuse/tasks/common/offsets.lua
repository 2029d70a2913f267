-- Puts right the spans that miss their entities' names because another program counted them in its own way.

local countings = require "moonfuse.tasks.common.countings"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local offsets = {}

---Equal for stretches that differ only in letter case and spacing.
---@param stretch string
---@return string
function offsets.spelling(stretch)
  return table.concat((text.tokenize(stretch)))
end

---@param entity mf.Entity
---@param stretch string
---@return boolean
function offsets.is_name(entity, stretch)
  local name = entity.spelling or entity.name
  return stretch == name or offsets.spelling(stretch) == offsets.spelling(name)
end

---A span with a stray space at an end does not fit, since one that is off by a character often takes in a space.
---@param entities mf.Entity[]
---@param recount fun(span: mf.Span): mf.Span?
---@param slice fun(start: integer, stop: integer): string
---@return integer fit how many spans are their entities' names, or -1 if one is outside the text
---@return integer count of the spans
local function measure(entities, recount, slice)
  local fit, count, are_inside = 0, 0, true
  for _, entity in ipairs(entities) do
    for _, given in ipairs(entity.spans) do
      local span = recount(given)
      local stretch = span and slice(span[1], span[2])
      local is_name = stretch and stretch == strings.trim(stretch) and offsets.is_name(entity, stretch)
      fit, count, are_inside = fit + (is_name and 1 or 0), count + 1, are_inside and span ~= nil
    end
  end
  return are_inside and fit or -1, count
end

---@param passage mf.Passage
---@param entities mf.Entity[]
---@param length integer
local function refuse_outside(passage, entities, length)
  for _, entity in ipairs(entities) do
    for _, span in ipairs(entity.spans) do
      if span[1] >= span[2] or span[2] > length then
        local cause = "the span [%d, %d] is not [start, end] within the text's %d characters, "
          .. "counted from 0 with the end excluded"
        text.fail(passage.where, cause:format(span[1], span[2], length))
      end
    end
  end
end

---Recounts all the passage's spans, if more of them are then their entities' names.
---@param passage mf.Passage
---@param slice fun(start: integer, stop: integer): string
---@param length integer
function offsets.repair(passage, slice, length)
  local entities = {}
  for _, entity in ipairs(passage.entities) do
    entities[#entities + 1] = entity.spans and not entity.is_placed and entity or nil
  end
  local best, count = measure(entities, function(span)
    return span[1] < span[2] and span[2] <= length and span or nil
  end, slice)
  local chosen = nil
  for _, counting in ipairs(best < count and countings.of(passage.text) or {}) do
    local fit = measure(entities, counting.recount, slice)
    if fit > math.max(best, 0) then
      best, chosen = fit, counting
    end
  end
  for _, entity in ipairs(chosen and entities or {}) do
    for at, span in ipairs(entity.spans) do
      entity.spans[at] = chosen and chosen.recount(span)
    end
  end
  if chosen then
    text.note(passage.where, "the spans fit their names only as " .. chosen.name .. ", and are read so")
  end
  refuse_outside(passage, entities, length)
end

return offsets
