-- What `predict` prints for a causal text: the ECE corpus's own form, or rows of a table.

local FIELDS = require("moonfuse.tasks.causality.reader").FIELDS
local text = require "moonfuse.text"

local answers = { COLUMNS = { "text_id" } }

local KEYS = {}
for _, prefix in ipairs { "reason_", "result_" } do
  for _, field in ipairs { "type", table.unpack(FIELDS) } do
    KEYS[#KEYS + 1], answers.COLUMNS[#KEYS + 2] = prefix .. field, prefix .. field
  end
end

---The arguments with commas between them, unless one has a comma of its own.
---@param arguments string[]
---@return string|string[]
local function joined(arguments)
  return table.concat(arguments):find "," and table.move(arguments, 1, #arguments, 1, {})
    or table.concat(arguments, ",")
end

---@param pair mf.CausalPair
---@return (string|string[])[] values in the order of KEYS
local function values_of(pair)
  local values = {}
  for _, event in ipairs { pair.cause, pair.effect } do
    values[#values + 1] = event.type
    for _, field in ipairs(FIELDS) do
      values[#values + 1] = joined(event[field])
    end
  end
  return values
end

---@param record mf.CausalText
---@param found mf.CausalPair[]
---@param style? string
---@return string|table[]
function answers.format(record, found, _, style)
  local objects, rows = {}, {}
  for at, pair in ipairs(found) do
    objects[at], rows[at] = text.ordered({}, KEYS), { tostring(record.id) }
    for place, value in ipairs(values_of(pair)) do
      objects[at][KEYS[place]], rows[at][place + 1] = value, type(value) == "table" and text.to_json(value) or value
    end
  end
  return style == "csv" and rows or text.to_json(text.ordered({ text_id = record.id, result = objects }, { "text_id" }))
end

return answers
