-- A picture of facts: a box for each name, and a labelled arrow from each head to its tail.
local html = require "moonfuse.html"
local layout = require "moonfuse.pages.layout"

local e, each = html.element, html.each

-- Round figures that keep the picture legible.
local MOST_ARROWS, MOST_NEIGHBOURS, MOST_LETTERS = 48, 7, 24

-- In pixels. Boxes are wide and flat, so an edge is longer across the page than down it.
local WIDTH, EDGE_ACROSS, EDGE_DOWN, GAP = 960, 200, 92, 24
local LETTER, PADDING, HALF_HEIGHT = 7.5, 9, 12
local BESIDE = 9 -- how far an arrow moves aside for one that goes back

---@class mf.NameNode: mf.Node
---@field name string
---@field type? string
---@field label string
---@field half_width number

---@alias mf.Arrow { head: mf.NameNode, tail: mf.NameNode, relations: string[], has_reverse: boolean? }

---@param name string
---@return string
local function shortened(name)
  name = name:gsub("%s+", " ")
  return utf8.len(name) > MOST_LETTERS and name:sub(1, utf8.offset(name, MOST_LETTERS) - 1) .. "…" or name
end

---A character of three bytes or more is mostly an ideograph, which is twice as wide as a letter.
---@param label string
---@return number
local function half_width_of(label)
  return (utf8.len(label) + select(2, label:gsub("[\227-\244]", ""))) * LETTER / 2 + PADDING
end

---@param facts mf.CountedFact[] best first
---@return mf.NameNode[] nodes
---@return mf.Arrow[] arrows
---@return integer drawn facts
local function choose(facts)
  local nodes, by_name, arrows, drawn = {}, {}, {}, 0
  local function node_of(name, kind)
    local label = shortened(name)
    return by_name[name]
      or { name = name, type = kind, label = label, half_width = half_width_of(label), neighbours = {}, to = {} }
  end
  local function link(node, other)
    if not by_name[node.name] then
      nodes[#nodes + 1], by_name[node.name] = node, node
    end
    table.insert(node.neighbours, other)
  end
  for _, fact in ipairs(facts) do
    local head, tail = node_of(fact.head, fact.head_type), node_of(fact.tail, fact.tail_type)
    local has_room = #arrows < MOST_ARROWS and math.max(#head.neighbours, #tail.neighbours) < MOST_NEIGHBOURS
    if not head.to[tail] and has_room and fact.head ~= fact.tail then
      head.to[tail] = { head = head, tail = tail, relations = {} }
      arrows[#arrows + 1] = head.to[tail]
      link(head, tail)
      link(tail, head)
    end
    if head.to[tail] then
      table.insert(head.to[tail].relations, fact.relation)
      drawn = drawn + 1
    end
  end
  for _, arrow in ipairs(arrows) do
    arrow.has_reverse = arrow.tail["to"][arrow.head] ~= nil
  end
  return nodes, arrows, drawn
end

---Turns a component's places into pixels, and gives its bounds.
---@param nodes mf.NameNode[]
---@return number left, number top, number width, number height
local function measure(nodes)
  local left, top, right, bottom = math.huge, math.huge, -math.huge, -math.huge
  for _, node in ipairs(nodes) do
    node.x, node.y = node.x * EDGE_ACROSS, node.y * EDGE_DOWN
    left, right = math.min(left, node.x - node.half_width), math.max(right, node.x + node.half_width)
    top, bottom = math.min(top, node.y - HALF_HEIGHT), math.max(bottom, node.y + HALF_HEIGHT)
  end
  return left, top, right - left, bottom - top
end

---Sets the components side by side, in rows.
---@param components mf.NameNode[][]
---@return number width
---@return number height
local function pack(components)
  local x, y, widest, bottom = GAP, GAP, WIDTH, 0
  for _, nodes in ipairs(components) do
    local left, top, width, height = measure(nodes)
    if x > GAP and x + width + GAP > widest then
      x, y = GAP, bottom + 2 * GAP
    end
    for _, node in ipairs(nodes) do
      node.x, node.y = node.x - left + x, node.y - top + y
    end
    widest, bottom, x = math.max(widest, x + width + GAP), math.max(bottom, y + height), x + width + 2 * GAP
  end
  return widest, bottom + GAP
end

---@param value number
---@return string
local function pixels(value)
  return ("%.0f"):format(value)
end

---@param arrow mf.Arrow
---@return mf.Markup line from one box's edge to the other's
---@return mf.Markup label
local function draw_arrow(arrow)
  local head, tail = arrow.head, arrow.tail
  local dx, dy = tail.x - head.x, tail.y - head.y
  local aside = arrow.has_reverse and BESIDE / math.max(math.sqrt(dx * dx + dy * dy), 1) or 0
  local function point(along)
    return pixels(head.x + along * dx - aside * dy), pixels(head.y + along * dy + aside * dx)
  end
  local function within(node)
    return math.min((node.half_width + 2) / math.abs(dx), (HALF_HEIGHT + 2) / math.abs(dy), 0.5)
  end
  local from, to, line, label = within(head), 1 - within(tail), {}, { shortened(table.concat(arrow.relations, ", ")) }
  line.x1, line.y1 = point(from)
  line.x2, line.y2 = point(to)
  label.x, label.y = point(from + (to - from) * (arrow.has_reverse and 0.3 or 0.48))
  label.class = "relation"
  return e("line", line), e("text", label)
end

---@param node mf.NameNode
---@param class string
---@return mf.Markup
local function draw_node(node, class)
  local box = { x = pixels(node.x - node.half_width), y = pixels(node.y - HALF_HEIGHT), rx = 6, class = class }
  box.width, box.height = pixels(2 * node.half_width), 2 * HALF_HEIGHT
  local title = e("title", { node.name, node.type and { " (", node.type, ")" } or false })
  return e("g", { title, e("rect", box), e("text", { x = pixels(node.x), y = pixels(node.y), node.label }) })
end

local ARROWHEAD = html.trusted [[<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7"
  orient="auto"><path d="M0 0L8 4L0 8z"/></marker>]]

---@param facts mf.CountedFact[] best first
---@param class_of fun(type: string?): string
---@return mf.Markup|false picture
---@return integer drawn how many of the facts it has
return function(facts, class_of)
  local nodes, arrows, drawn = choose(facts)
  local width, height = pack(layout.components(nodes) --[[@as mf.NameNode[][] ]])
  local lines, labels = {}, {}
  for at, arrow in ipairs(arrows) do
    lines[at], labels[at] = draw_arrow(arrow)
  end
  local boxes = each(nodes, function(node)
    return draw_node(node, class_of(node.type))
  end)
  local view = ("0 0 %.0f %.0f"):format(width, height)
  return arrows[1] ~= nil and e(
    "svg",
    { viewBox = view, role = "img", ["aria-label"] = "The graph of facts", ARROWHEAD, lines, boxes, labels }
  ),
    drawn
end
