-- Label Studio's JSON export: tasks with `data` and `annotations`, whose `result` has regions and relations.

local columns = require "moonfuse.tasks.common.columns"
local standoff = require "moonfuse.tasks.common.forms.standoff"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local label_studio = { name = "Label Studio" }

---@param object table
---@return boolean
function label_studio.matches(object)
  return type(object.data) == "table" and (object.annotations or object.completions or object.predictions) ~= nil
end

---@param annotation table
---@return string higher for the better one
local function rank(annotation)
  local time = annotation.updated_at or annotation.created_at
  return (annotation.ground_truth == true and "1" or "0") .. tostring(type(time) ~= "table" and time or "")
end

---The ground truth, or else the latest. Predictions are no labels, but `predict` can use their entities.
---@param where string
---@param task table
---@param labelled boolean
---@return table?
local function choose_annotation(where, task, labelled)
  local best, count = nil, 0
  for _, annotation in ipairs(standoff.objects(where, task.annotations or task.completions, "annotations")) do
    if not (annotation.was_cancelled or annotation.skipped) then
      best, count = best and rank(best) > rank(annotation) and best or annotation, count + 1
    end
  end
  if best and count > 1 and best.ground_truth ~= true then
    text.note(where, "a task has several annotations and no ground truth, so the latest is used")
  end
  local predictions = not (best or labelled) and standoff.objects(where, task.predictions, "predictions") or {}
  return best or predictions[#predictions]
end

---@param where string
---@param result table
---@return mf.Region
local function read_region(where, result)
  local value = result.value
  local types = type(value.labels) == "table" and value.labels or {}
  if types[2] then
    text.note(where, "a region has several labels, and the first is its type", text.to_json(types))
  end
  local quote = type(value.text) == "string" and value.text or nil
  return { id = result.id, spans = { { value.start or false, value["end"] or false } }, quote = quote, type = types[1] }
end

---A region has a result for each control that it was given a value in, all with one id.
---@param where string
---@param results table[]
---@return mf.Region[]
---@return table[] relations
---@return string? target the name of the tag that shows the text
local function sort_results(where, results)
  local regions, relations, seen, target = {}, {}, {}, nil
  for _, result in ipairs(results) do
    if result.type == "relation" then
      relations[#relations + 1] = result
    elseif result.type ~= "labels" or type(result.value) ~= "table" or seen[result.id] then
      text.note(
        where,
        "a result is neither a region's first labels nor a relation, and is ignored",
        text.to_json(result.type)
      )
    elseif target and result.to_name ~= target then
      text.fail(where, "the task has regions in two texts, and an example can have only one")
    else
      regions[#regions + 1], seen[result.id or result], target = read_region(where, result), true, result.to_name
    end
  end
  return regions, relations, target
end

---@param content string
---@param regions mf.Region[]
---@return integer how many of their quotes it holds, and one more for each that is in its place
local function fit_of(content, regions)
  local fit, slice, length = 0, strings.slicer(content)
  for at = 1, math.min(#regions, 20) do
    local quote, start = regions[at].quote, math.tointeger(regions[at].spans[1][1]) or -1
    local stop = quote and start >= 0 and start <= length and start + (utf8.len(quote) or 0)
    fit = fit + (quote and content:find(quote, 1, true) and 1 or 0)
    fit = fit + (stop and stop <= length and slice(start, stop) == quote and 1 or 0)
  end
  return fit
end

---The export does not say which of the data's keys was shown, but the regions quote it. With no regions there
---are no pairs, so any text will do.
---@param where string
---@param data table
---@param regions mf.Region[]
---@param likely any[] keys that settle a tie
---@return string key
local function find_text_key(where, data, regions, likely)
  local keys, best, most = columns.sorted_keys(data), {}, -1
  for _, key in ipairs(keys) do
    local fit = type(data[key]) == "string" and fit_of(data[key], regions) or -2
    best, most = fit > most and {} or best, math.max(fit, most)
    best[#best + 1], best[key] = fit == most and key or nil, fit == most or nil
  end
  for _, key in ipairs(likely) do
    if type(key) == "string" and best[key] then
      return key
    end
  end
  if not best[1] then
    text.fail(where, 'the task has no text in "data"')
  elseif best[2] and regions[1] then
    text.fail(
      where,
      ('cannot tell which key of "data" is the text: %s; give --columns text=KEY'):format(columns.list(keys))
    )
  end
  return best[1]
end

---@param where string
---@param annotated mf.Standoff
---@param relation table
local function add_relation(where, annotated, relation)
  local direction, labels = relation.direction or "right", relation.labels
  if direction ~= "right" and direction ~= "left" and direction ~= "bi" then
    text.fail(where, 'a relation\'s "direction" must be "right", "left" or "bi", not ' .. text.to_json(direction))
  end
  for _, label in ipairs(type(labels) == "table" and labels[1] and labels or { "" }) do
    if direction ~= "left" then
      annotated:link(where, relation.from_id, relation.to_id, label)
    end
    if direction ~= "right" then
      annotated:link(where, relation.to_id, relation.from_id, label)
    end
  end
end

---@param where string
---@param task table
---@param context mf.FormContext
---@return mf.Passage?
function label_studio.read(where, task, context)
  local annotation, key = choose_annotation(where, task, context.labelled), context.mapping.text
  if not annotation and context.labelled then
    text.note(where, "a task was skipped or has not been annotated, and is left out")
    return nil
  elseif key and type(task.data[key]) ~= "string" then
    local keys = columns.list(columns.sorted_keys(task.data))
    text.fail(where, ('--columns names %s, and "data" has no such text among %s'):format(strings.quote(key), keys))
  end
  local regions, relations, target =
    sort_results(where, standoff.objects(where, annotation and annotation.result, "result"))
  local content = task.data[key or find_text_key(where, task.data, regions, { target or "text", "text" })]
  for _, region in ipairs(regions) do -- it quotes a line break as a backslash and an n
    local quote = region.quote
    region.quote = quote and quote:find("\\n", 1, true) and not content:find(quote, 1, true) and quote:gsub("\\n", "\n")
      or quote
  end
  local annotated = standoff.read(where, content, regions)
  annotated.passage.facts = {}
  for _, relation in ipairs(context.labelled and relations or {}) do
    add_relation(where, annotated, relation)
  end
  return annotated.passage
end

return label_studio
