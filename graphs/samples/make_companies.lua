-- Writes companies.jsonl, a synthetic corpus of entities and relations: lua5.4 make_companies.lua > companies.jsonl
-- Each text is a pattern filled with invented firms, cities and goods, and its facts are the pattern's.

local TEXTS = 360

---@param text string
---@return string[] items that commas or line ends separate
local function list(text)
  local items = {}
  for item in text:gmatch "[^,%s][^,\n]*" do
    items[#items + 1] = item
  end
  return items
end

local CITIES = list [[Lisbon, Porto, Turin, Lyon, Ghent, Leeds, Bergen, Malmo, Tartu, Krakow, Brno, Graz, Basel, Bilbao
  Osaka, Busan, Pune, Cebu, Perth, Durban, Accra, Tunis, Quito, Recife, Halifax, Denver, San Diego, Cape Town]]
local GOODS = list [[bicycles, batteries, ceramic tiles, solar panels, paper, glass bottles, steel pipes, pumps, sensors
  wool blankets, cables, brakes, olive oil, garden tools, lenses, wind turbines, sails, paint, office chairs, tyres]]
local STARTS = list "Al, Bren, Cor, Dal, El, Fen, Gar, Hal, Ist, Jor, Kel, Lum, Mar, Nor, Ost, Pel, Quin, Ros, Tev, Vel"
local ENDS = list "vane, dric, mora, tix, wyn, bera, lund, sora, quay, nex, holt, vio"
local TRADES = list "Works, Group, Motors, Foods, Systems, Mills, Holdings, Marine, Optics, Energy, Freight, Metals"

-- A, B and C are firms, X and Y cities, and P and Q goods. After the bar come the facts.
local PATTERNS = [[
{A} is based in {X}. | A based_in X
{A} makes {P} and {Q}. | A makes P, A makes Q
{A}, which is based in {X}, makes {P}. | A based_in X, A makes P
From its head office in {X}, {A} runs its subsidiary {B}. | A based_in X, A owns B
{A} has bought {B}, a maker of {P}. | A owns B, B makes P
{B} was acquired by {A} last spring. | A owns B
{B}, a unit of {A}, produces {P} for export. | A owns B, B makes P
{A} supplies {B} with {P}. | A supplies B, A makes P
{B} buys its {P} from {A} of {X}. | A supplies B, A makes P, A based_in X
{A} of {X} took over {B} of {Y}. | A based_in X, B based_in Y, A owns B
The {P} come from {A}, whose headquarters are in {X}. | A makes P, A based_in X
{A} has signed a contract to supply {B} and {C}. | A supplies B, A supplies C
{A} is a supplier to {B}, which owns {C}. | A supplies B, B owns C
{X} is home to {A}, a manufacturer of {P}. | A based_in X, A makes P
{A} now owns both {B} and {C}. | A owns B, A owns C
Since May, {A} has been producing {P} for {B}. | A makes P, A supplies B
{A} and {B} both attended a trade fair in {X}. |
Shares in {A} fell, while {B} reported a quiet year. |
Demand for {P} has risen in {X} and {Y}. |
{A} said that it has no plans to buy {B}. |
Prices were steady for most of the year. |
The deal is expected to close in March. |
Neither firm would comment on the price. |
]]

local KINDS = { A = "FIRM", B = "FIRM", C = "FIRM", X = "CITY", Y = "CITY", P = "GOODS", Q = "GOODS" }

---@param items string[]
---@return string
local function any(items)
  return items[math.random(#items)]
end

---@param kind string
---@return string name
---@return string? city that a firm is named after
local function invent(kind)
  if kind ~= "FIRM" then
    return any(kind == "CITY" and CITIES or GOODS)
  end
  local form, city = math.random(6), any(CITIES)
  if form == 1 then
    return city .. " " .. any(TRADES), city
  end
  return any(STARTS) .. any(ENDS) .. (form > 2 and " " .. any(TRADES) or "")
end

---@param wording string
---@param facts string
---@return string? line nil if one name came up twice
local function fill(wording, facts)
  local text, entities, places, relations, is_used = "", {}, {}, {}, {}
  local function add(name, kind)
    entities[#entities + 1] = ('{"name": "%s", "type": "%s", "spans": [[%d, %d]]}'):format(
      name,
      kind,
      #text,
      #text + #name
    )
  end
  for before, letter in wording:gmatch "(.-){(%u)}" do
    local name, city = invent(KINDS[letter])
    if is_used[name] then
      return nil
    end
    text, places[letter], is_used[name] = text .. before, #entities, true
    add(name, KINDS[letter])
    if city then
      add(city, "CITY")
    end
    text = text .. name
  end
  for head, relation, tail in facts:gmatch "(%u) ([%l_]+) (%u)" do
    relations[#relations + 1] = ('{"head": %d, "tail": %d, "relation": "%s"}'):format(
      places[head],
      places[tail],
      relation
    )
  end
  local form = '{"text": "%s", "entities": [%s], "relations": [%s]}'
  return form:format(text .. wording:match "[^}]*$", table.concat(entities, ", "), table.concat(relations, ", "))
end

local patterns, is_written, count = {}, {}, 0
for pattern in PATTERNS:gmatch "[^\n]+" do
  patterns[#patterns + 1] = pattern
end
math.randomseed(1)
while count < TEXTS do
  local line = fill(any(patterns):match "^(.-) |(.*)$")
  if line and not is_written[line] then
    print(line)
    is_written[line], count = true, count + 1
  end
end
