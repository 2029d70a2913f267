-- What the pages share. They have no scripts, and load nothing.
local html = require "moonfuse.html"

local e, each = html.element, html.each

local page = {}

local STYLE = [[
:root { color-scheme: light dark; --line: #8884; --blue: #3b82c4 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 2.2rem; font-size: 1.15rem } h3 { font-size: 1rem }
.quiet, dt { opacity: .7 }
dl { display: flex; flex-wrap: wrap } dl div { margin: 0 1.8rem .4rem 0 } dd { margin: 0; font-size: 1.2rem }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid var(--line) }
th:first-child { text-align: left } tbody th { font-weight: normal }
mark { color: inherit; border-radius: 3px; padding: 0 2px }
]]

---@param title string
---@param note any markup or text under the title, or nil
---@param body any
---@return mf.Markup
function page.section(title, note, body)
  return e("section", { e("h2", { title }), note and e("p", { class = "quiet", note }) or false, body })
end

---An item of a `dl`, unless it has no value.
---@param name string
---@param value any
---@return mf.Markup|false
function page.term(name, value)
  return value and e("div", { e("dt", { name }), e("dd", { value }) }) or false
end

---@param class string
---@param headings any[]
---@param rows mf.Markup[]
---@return mf.Markup
function page.wide_table(class, headings, rows)
  local cells = each(headings, function(heading)
    return e("th", { heading })
  end)
  return e("div", { class = "wide", e("table", { class = class, e("thead", { e("tr", cells) }), e("tbody", rows) }) })
end

---Moonfuse knows a page that it may replace by how it starts: see mf_is_report.
---@param title string
---@param style string
---@param body table
---@return string
function page.render(title, style, body)
  local head = {
    html.trusted [[<meta charset="utf-8"><meta name="viewport" content="width=device-width">]],
    html.trusted [[<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">]],
    e("title", { title }),
    e("style", { html.trusted(STYLE .. style) }),
  }
  return "<!doctype html>\n" .. html.render(e("html", { lang = "en", e("head", head), e("body", body) })) .. "\n"
end

return page
