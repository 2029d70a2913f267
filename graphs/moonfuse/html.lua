-- HTML and SVG as text. Whatever is not an element is escaped, so a user's text stays text.

local html = {}

---@class mf.Markup
---@field source string

local Markup = {}
local ENTITIES =
  { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;", ["\0"] = "&#xFFFD;" }

---@param value any markup, a list of such values, or anything else as text
---@return string
function html.render(value)
  if getmetatable(value) == Markup then
    return value.source
  elseif type(value) ~= "table" then
    return (tostring(value):gsub("[&<>\"'\0]", ENTITIES))
  end
  local parts = {}
  for at, part in ipairs(value) do
    parts[at] = part and html.render(part) or ""
  end
  return table.concat(parts)
end

---Text of our own that is markup already.
---@param source string
---@return mf.Markup
function html.trusted(source)
  return setmetatable({ source = source }, Markup)
end

---@param name string
---@param content table its children, of which `false` is none, and its attributes by name
---@return mf.Markup
function html.element(name, content)
  local attributes = {}
  for key, value in pairs(content) do
    attributes[#attributes + 1] = type(key) == "string" and (' %s="%s"'):format(key, html.render(value)) or nil
  end
  table.sort(attributes)
  return html.trusted(("<%s%s>%s</%s>"):format(name, table.concat(attributes), html.render(content), name))
end

---@generic Item
---@param items Item[]
---@param make fun(item: Item, place: integer): any
---@return any[]
function html.each(items, make)
  local made = {}
  for place, item in ipairs(items) do
    made[place] = make(item, place)
  end
  return made
end

return html
