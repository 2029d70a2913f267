-- The page that `predict --report` writes: the graph of the facts, and each text with its answers.
local fact_graph = require "moonfuse.pages.fact_graph"
local html = require "moonfuse.html"
local marked_text = require "moonfuse.pages.marked_text"
local page = require "moonfuse.pages.page"

local e, each, section, term = html.element, html.each, page.section, page.term

local HUES = { 210, 35, 140, 290, 0, 175, 60, 330 } -- of the types, in the order that they occur, and then again

local STYLE = [[
mark, rect { --colour: color-mix(in srgb, hsl(var(--hue) 75% 50%) 30%, Canvas) }
mark { background: var(--colour); padding: 1px 2px }
mark mark { padding: 0; outline: 1px solid hsl(var(--hue) 60% 45%) }
sup { font-size: 10px; opacity: .7; white-space: nowrap; line-height: 0; user-select: none }
article { border-top: 1px solid var(--line) } article h3 { margin-bottom: 0 }
article p { white-space: pre-wrap; line-height: 1.8; margin: .4rem 0 } ol { margin-top: 0 }
svg { width: 100% } svg text { font-size: 13px; fill: currentColor; text-anchor: middle; dominant-baseline: central }
svg .relation { font-size: 11px; font-style: italic; stroke: Canvas; stroke-width: 5; paint-order: stroke }
rect { fill: var(--colour) } line { stroke: #888; marker-end: url(#tip) } marker { fill: #888 }
]]
for number, hue in ipairs(HUES) do
  STYLE = STYLE .. (".type%d { --hue: %d } "):format(number, hue)
end

---@alias mf.ShownEntity { type: string?, spans: mf.Span[], score: number? }

---@class mf.ShownRelation
---@field head string
---@field tail string
---@field relation string
---@field score number
---@field head_span? mf.Span
---@field tail_span? mf.Span
---@field head_type? string
---@field tail_type? string

---What a task's `show` gives for a record.
---@class mf.Shown
---@field id? string|number
---@field text string
---@field entities mf.ShownEntity[]
---@field relations mf.ShownRelation[]
---@field is_cut? boolean whether the text goes on
---@field skipped? string why the model passed over it

---@class mf.CountedFact: mf.ShownRelation
---@field weight number the sum of its scores
---@field order integer

---@param texts mf.Shown[]
---@return mf.CountedFact[] each once, the best supported first
local function gather_facts(texts)
  local facts, by_names = {}, {}
  for _, shown in ipairs(texts) do
    for _, one in ipairs(shown.relations) do
      local head, tail = one.head:gsub("%s+", " "), one.tail:gsub("%s+", " ") -- a name may wrap round a line
      local key = ("%q %q %q"):format(head, one.relation, tail)
      if not by_names[key] then
        by_names[key] = setmetatable({ head = head, tail = tail, weight = 0, order = #facts }, { __index = one })
        facts[#facts + 1] = by_names[key]
      end
      by_names[key].weight = by_names[key].weight + one.score
    end
  end
  table.sort(facts, function(a, b)
    return a.weight > b.weight or a.weight == b.weight and a.order < b.order
  end)
  return facts
end

---@param texts mf.Shown[]
---@return fun(type: string?): string class_of
---@return string[] types
local function colour_types(texts)
  local types, numbers = {}, {}
  for _, shown in ipairs(texts) do
    for _, entity in ipairs(shown.entities) do
      if entity.type and not numbers[entity.type] then
        types[#types + 1], numbers[entity.type] = entity.type, #types % #HUES + 1
      end
    end
  end
  return function(kind)
    return "type" .. (numbers[kind] or #HUES)
  end, types
end

---@param shown mf.Shown
---@param class_of fun(type: string?): string
---@return mf.Markup
local function article(shown, class_of)
  local relations = each(shown.relations, function(one)
    local score = e("span", { class = "quiet", (" %.2f"):format(one.score) })
    return e(
      "li",
      { e("bdi", { one.head }), " → ", e("i", { one.relation }), " → ", e("bdi", { one.tail }), score }
    )
  end)
  local remark = shown.skipped or shown.is_cut and "The text goes on." or not relations[1] and "No relations."
  return e("article", {
    e("h3", { shown.id or "" }),
    e("p", { dir = "auto", marked_text(shown, class_of) }),
    remark and e("p", { class = "quiet", remark }) or false,
    relations[1] and e("ol", relations) or false,
  })
end

---@param given { data: string?, texts: mf.Shown[], answered: integer, unread: integer }
---@return string
return function(given)
  local texts, title = given.texts, "Facts in " .. (given.data or "a file")
  local facts, class_of, types = gather_facts(texts), colour_types(texts)
  local picture, drawn = fact_graph(facts, class_of)
  local key = each(types, function(kind)
    return { e("mark", { class = class_of(kind), kind }), " " }
  end)
  local articles = each(texts, function(shown)
    return article(shown, class_of)
  end)
  local about_picture = drawn < #facts and ("The picture has the %d best supported that fit."):format(drawn)
  return page.render(title, STYLE, {
    e("h1", { title }),
    e("dl", {
      term("texts", #texts < given.answered and ("the first %d of %d"):format(#texts, given.answered) or #texts),
      term("different facts", #facts),
      term("entries that could not be read", given.unread > 0 and given.unread),
      term("types", key[1] and key),
    }),
    picture and section("The graph", about_picture, picture),
    texts[1] and section("The texts", "1→ marks the head of a text's first relation, and →1 its tail.", articles)
      or false,
  })
end
