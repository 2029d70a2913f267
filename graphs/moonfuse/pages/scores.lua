-- The page that `train` and `eval` write.
local chart = require "moonfuse.pages.chart"
local check = require "moonfuse.check"
local html = require "moonfuse.html"
local page = require "moonfuse.pages.page"

local e, each, section, term, wide_table = html.element, html.each, page.section, page.term, page.wide_table

local ROLES = { first = "first", second = "second" } -- a task chooses no other class

local STYLE = [[
svg { width: 28rem; max-width: 100% } svg text { font-size: 12px; fill: currentColor; text-anchor: middle }
svg .start { text-anchor: start } svg .end { text-anchor: end } line { stroke: var(--line) }
polyline { fill: none; stroke: var(--blue); stroke-width: 2 } circle { fill: var(--blue) }
.kept line, .kept circle { stroke: #e89230; stroke-width: 1.5; fill: none } .kept line { stroke-dasharray: 4 3 }
.settings dd { font-size: 1rem }
.matrix { font-size: 12px } .matrix td, .matrix th { padding: .15rem .35rem }
li { margin-bottom: 1rem } li p { margin: 0 }
.first { background: #3b82c455 } .second { background: #e8923066; text-decoration: underline }
]]

---@param value any
---@return any
local function figure(value)
  return math.type(value) == "float" and (math.abs(value) >= 1 and "%.2f" or "%.3g"):format(value) or value
end

local function summary(scores)
  local items = { term(scores.metric or "score", e("b", { figure(scores.score or "no value") })) }
  for _, key in ipairs(check.keys(scores)) do
    if type(scores[key]) == "number" and key ~= "score" and key ~= scores.metric then
      items[#items + 1] = term(key:gsub("_", " "), figure(scores[key]))
    end
  end
  return e("dl", items)
end

---@param epochs table[] the lines of metrics.jsonl
---@return integer?
local function kept_epoch(epochs)
  local kept
  for _, epoch in ipairs(epochs) do
    kept = epoch.best and math.tointeger(epoch.epoch) or kept
  end
  return kept
end

---@param epochs table[]
---@return table? scores of the development data, in the epoch that was kept
local function kept_scores(epochs)
  local scores
  for _, epoch in ipairs(epochs) do
    local is_kept = epoch.best or not (scores and scores.score) -- with no score in any epoch, the last is
    scores = is_kept and type(epoch.dev) == "table" and epoch.dev or scores
  end
  return scores
end

---@param part? string the field of an epoch that has the key, if the epoch itself does not
local function learning_curve(epochs, key, label, part)
  local points = {}
  for _, epoch in ipairs(epochs) do
    local figures = part and epoch[part] or epoch
    local value = type(figures) == "table" and figures[key]
    points[#points + 1] = type(value) == "number" and { epoch.epoch, value } or nil
  end
  local kept = kept_epoch(epochs)
  return points[1]
      and chart { x = "epoch", y = label, points = points, whole_x = true, marked = kept, mark_label = "kept" }
    or false
end

---@param epochs table[]
---@param run table what the folder's manifest says of the run
---@param metrics string[]
local function learning(epochs, run, metrics)
  local kept = kept_epoch(epochs)
  return {
    e("dl", {
      term("kept epoch", kept and ("%d of %d"):format(kept, #epochs)),
      term("epochs planned", run.epochs ~= #epochs and run.epochs),
      term("patience", run.patience ~= 0 and run.patience),
    }),
    learning_curve(epochs, "loss", "training loss"),
    learning_curve(epochs, "dev_loss", "development loss"),
    learning_curve(epochs, "score", "development score"),
    each(metrics, function(name)
      return learning_curve(epochs, name, "development " .. name, "dev")
    end),
  }
end

---@param run table
---@param options table<string, string>
local function settings(run, options)
  local frozen = type(run.freeze) == "table"
    and run.freeze[1]
    and each(run.freeze, function(pattern)
      return { pattern, " " }
    end)
  local items = each(check.keys(options), function(key)
    return term(key, options[key] == "" and '""' or options[key])
  end)
  return {
    e("dl", {
      term("seed", run.seed),
      term("batch size", run.whole and "the whole file" or run.batch),
      term("precision", run.precision),
      term("frozen", frozen),
    }),
    items[1] and { e("h3", { "Options" }), e("dl", { class = "settings", items }) } or false,
  }
end

local function relation_table(relations)
  local keys = { "precision", "recall", "f1", "gold", "predicted" }
  return wide_table(
    "scores",
    { "relation", "precision", "recall", "F1", "gold", "predicted" },
    each(relations, function(row)
      return e("tr", {
        e("th", { row.relation }),
        each(keys, function(key, place)
          return e("td", { place <= 3 and ("%.2f"):format(row[key] or 0) or row[key] or 0 })
        end),
      })
    end)
  )
end

---A cell is as dark as its share of its row.
---@param confusion mf.Confusion
local function matrix(confusion)
  local headings = each(confusion.labels, function(_, place)
    return place
  end)
  return wide_table(
    "matrix",
    { "", table.unpack(headings) },
    each(confusion.counts, function(row, gold)
      local total = 0
      for _, count in ipairs(row) do
        total = total + count
      end
      return e("tr", {
        e("th", { gold, ". ", confusion.labels[gold] }),
        each(row, function(count, answer)
          local colour = ("background: rgba(%s, %.2f)"):format(
            answer == gold and "59, 130, 196" or "232, 146, 48",
            0.8 * count / math.max(total, 1)
          )
          return e("td", {
            style = colour,
            title = confusion.labels[gold] .. " taken for " .. confusion.labels[answer],
            count > 0 and count,
          })
        end),
      })
    end)
  )
end

---@param mistake mf.Mistake
local function mistake_item(mistake)
  local confidence = mistake.confidence and (" (%.2f)"):format(mistake.confidence) or ""
  return e("li", {
    e(
      "p",
      each(mistake.pieces, function(piece)
        return piece.role and e("mark", { class = ROLES[piece.role], piece.text }) or piece.text
      end)
    ),
    e("p", {
      "Answered ",
      e("b", { mistake.answer }),
      confidence,
      "; should be ",
      e("b", { mistake.gold }),
      ". ",
      e("span", { class = "quiet", mistake.where }),
    }),
  })
end

---@class mf.ReportFacts
---@field graph? string
---@field data? string what was scored
---@field options table<string, string>
---@field run? table
---@field epochs table[]
---@field metrics? string[] the names of the graph's own
---@field scores? table
---@field review? mf.Review

---@param facts mf.ReportFacts
---@return string
return function(facts)
  local scores, review, title =
    facts.scores or kept_scores(facts.epochs) or {}, facts.review or {}, facts.graph or "model"
  local run = facts.run or {}
  local curve = review.curve
    and review.curve[1]
    and chart { x = "recall", y = "precision", points = review.curve, range = { 0, 100 } }
  local key = {
    "The most confident come first. ",
    e("mark", { class = "first", review.first or "head" }),
    " ",
    e("mark", { class = "second", review.second or "tail" }),
  }
  local body = {
    e("h1", { title }),
    next(scores) and { e("p", { class = "quiet", "Scored on ", facts.data or "a file" }), summary(scores) } or false,
    facts.epochs[1] and section("Learning", nil, learning(facts.epochs, run, facts.metrics or {})) or false,
    section("Settings", nil, settings(run, facts.options)),
    curve and section("Precision and recall", nil, curve) or false,
    review.confusion
        and section("Confusion", "A row for each true label, and a column for each answer.", matrix(review.confusion))
      or false,
    type(scores.relations) == "table" and section("Each relation", nil, relation_table(scores.relations)) or false,
    review.mistakes
        and review.mistakes[1]
        and section("The worst mistakes", key, e("ol", each(review.mistakes, mistake_item)))
      or false,
  }
  return page.render(title, STYLE, body)
end
