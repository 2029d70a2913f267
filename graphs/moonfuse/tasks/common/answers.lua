-- What `predict` prints for a record, as JSON or as rows of a table. docs/data.md describes both.

local labels = require "moonfuse.tasks.labels"
local mentions = require "moonfuse.tasks.common.mentions"
local scores = require "moonfuse.tasks.scores"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local answers = {}

local KEYS = { "head", "tail", "relation", "score", "head_span", "tail_span", "head_type", "tail_type" }

local MOST_SHOWN = 100000 -- characters of one text on a page: a round figure, some forty printed pages

answers.COLUMNS = {
  "id",
  "head",
  "tail",
  "relation",
  "score",
  "head_start",
  "head_end",
  "tail_start",
  "tail_end",
  "head_type",
  "tail_type",
}

---@param record { entities: mf.Entity[] }
---@param answer mf.Candidate
---@param state mf.RelationState
---@return table
local function describe(record, answer, state)
  local head, tail = record.entities[answer.head], record.entities[answer.tail]
  local head_mention, tail_mention = mentions.closest(head, tail)
  return text.ordered({
    head = head.name,
    tail = tail.name,
    relation = labels.shown(state, answer.relation),
    score = scores.round(answer.confidence, 4),
    head_span = head_mention and { head_mention.start, head_mention.stop },
    tail_span = tail_mention and { tail_mention.start, tail_mention.stop },
    head_type = head_mention and head_mention.type or head.type,
    tail_type = tail_mention and tail_mention.type or tail.type,
  }, KEYS)
end

---A row gets its answer even if that is the negative label. Elsewhere, pairs with no relation are left out.
---@param record { entities: mf.Entity[], marked: boolean? }
---@param candidates mf.Candidates
---@param state mf.RelationState
---@return table[]
function answers.relations(record, candidates, state)
  local found = {}
  for answer in candidates:accepted(state) do
    if record.marked or answer.relation ~= state.labels.negative then
      found[#found + 1] = describe(record, answer, state)
    end
  end
  return found
end

---The line says what was skipped, which would otherwise look like having no relation.
---@param record mf.Passage
---@param relations table[]
---@return table
function answers.object(record, relations)
  local absent = {}
  for _, entity in ipairs(record.entities) do
    absent[#absent + 1] = not entity.mentions[1] and entity.name or nil
  end
  local object = { id = record.id, relations = relations, not_found = absent[1] and absent, skipped = record.too_large }
  return text.ordered(object, { "id", "relations" })
end

---@param record mf.Passage
---@param relations table[]
---@return (string|number)[][] rows under COLUMNS
function answers.rows(record, relations)
  local rows, none = {}, { "", "" }
  for at, one in ipairs(relations) do
    local head, tail = one.head_span or none, one.tail_span or none
    rows[at] = { tostring(record.id), one.head, one.tail, one.relation, one.score, head[1], head[2], tail[1], tail[2] }
    table.insert(rows[at], one.head_type or "")
    table.insert(rows[at], one.tail_type or "")
  end
  return rows
end

---The entities that are in the text, in the plain form's spelling.
---@param record mf.Passage
---@return table[]
function answers.entities(record)
  local found = {}
  for _, entity in ipairs(record.entities) do
    local spans = {}
    for at, mention in ipairs(entity.mentions) do
      spans[at] = { mention.start, mention.stop }
    end
    local score = entity.confidence and scores.round(entity.confidence, 4)
    local object = { name = entity.name, type = entity.type, spans = spans, score = score }
    found[#found + 1] = spans[1] and text.ordered(object, { "name", "type", "spans", "score" })
  end
  return found
end

---What the page of answers shows of a record.
---@param record mf.Passage
---@param relations table[]
---@return mf.Shown
function answers.show(record, relations)
  local slice, length = strings.slicer(record.text)
  local shown = { id = record.id, text = slice(0, math.min(length, MOST_SHOWN)), entities = {}, relations = {} }
  shown.is_cut, shown.skipped = length > MOST_SHOWN, record.too_large
  for _, entity in ipairs(answers.entities(record)) do
    shown.entities[#shown.entities + 1] = entity.spans[1][2] <= MOST_SHOWN and entity or nil
  end
  for _, one in ipairs(relations) do
    local is_shown = one.head_span and math.max(one.head_span[2], one.tail_span[2]) <= MOST_SHOWN
    shown.relations[#shown.relations + 1] = is_shown and one or nil
  end
  return shown
end

return answers
