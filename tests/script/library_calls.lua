-- Calls the standard library with random arguments, and returns a line for each call: see library_test.c.
local family = ...
local lines = {}

math.randomseed(14)

local function pick(choices)
  return choices[math.random(#choices)]
end

local function joined(choices, most)
  local text = ""
  for _ = 1, math.random(0, most) do
    text = text .. pick(choices)
  end
  return text
end

local function place()
  return math.random(4) > 1 and math.random(-9, 9) or pick { math.mininteger, math.maxinteger, false } or nil
end

local function shown(...)
  local text = ""
  for at = 1, select("#", ...) do
    local value = select(at, ...)
    local is_literal = not value or value == true or type(value) == "string" or type(value) == "number"
    text = text .. " " .. (is_literal and ("%q"):format(value) or type(value))
  end
  return text
end

---Lua's releases differ in a few words of their messages, and in the number of a bad argument.
local function outcome(succeeded, ...)
  local message = not succeeded and tostring(...)
  return message and " false " .. (message:match "%((%a+ %a+)" or message:sub(1, 20)) or shown(true, ...)
end

local function try(name, action, ...)
  lines[#lines + 1] = name .. shown(...) .. " ->" .. outcome(pcall(action, ...))
end

local function all_matches(...)
  local text = ""
  for first, second in string.gmatch(...) do
    text = text .. shown(first, second)
  end
  return text
end

local families = {}

function families.patterns()
  local letters = { "a", "a", "a", "b", "B", "1", " ", "(", ")", "]", "-", "^", "%", "\0", "é", ("a"):rep(70) }
  -- stylua: ignore
  local items = {
    "a", "a", "b", ".", ".", ".-", "*", "+", "-", "?", "^", "$", "(", ")", "()", "(.-)", "(a*)", "(%w+)", "(.)", "%",
    "%a", "%A", "%c", "%d", "%g", "%l", "%p", "%s", "%S", "%u", "%x", "%z", "%%", "%(", "%1", "%2", "%0", "%b()",
    "%baa", "%b", "%f[%w]", "%f[^a]", "%f", "[", "]", "[^", "[ab]", "[^a]", "[a-c]", "[%d-]", "[]]", "[a-]", "\0", "é",
  }
  local replacements =
    { "", "x", "%0%0", "<%1>", "%2", "%%", "%", 7, { a = "A", b = false, B = {} }, string.upper, true }
  for _ = 1, 10000 do
    local text, pattern = joined(letters, 8), joined(items, 4)
    local start = math.random(3) == 1 and place() or nil
    try("find", string.find, text, pattern, start, math.random(8) == 1)
    try("match", string.match, text, pattern, start)
    try("gmatch", all_matches, text, pattern, start)
    try("gsub", string.gsub, text, pattern, pick(replacements), math.random(3) == 1 and math.random(-1, 2) or nil)
  end
  for _, count in ipairs { 32, 33, 190, 210 } do
    try("captures", string.match, ("a"):rep(count), ("(a)"):rep(count))
    try("depth", string.match, ("a"):rep(count), ("a?"):rep(count))
  end
end

function families.strings()
  for _ = 1, 1000 do
    local text = joined({ "a", "é", "語", "\x80", "7" }, 5)
    try("rep", string.rep, text, math.random(-1, 3), pick { "", ", ", false } or nil)
    try("byte", string.byte, text, place(), place())
    try("len", utf8.len, text, place(), place())
    try("offset", utf8.offset, text, math.random(-4, 4), place())
    try("codepoint", utf8.codepoint, text, place(), place())
    try("tonumber", tonumber, text)
    try("format", string.format, pick { "%5s", "%d", "%q" }, text)
    try("unpack", string.unpack, pick { "b", "c2", "z" }, text)
  end
end

function families.lists()
  ---Calls a function on a list or on a stand-in for one, and adds what became of the list.
  local function on_list(name, ...)
    local list = {}
    for at = 1, math.random(0, 6) do
      list[at] = math.random(20) > 1 and math.random(9) or {}
    end
    local size = #list
    local stand_in = setmetatable({}, {
      __index = list,
      __newindex = list,
      __len = function()
        return size
      end,
    })
    try(name, table[name], pick { list, list, list, stand_in, stand_in, 7 }, ...)
    for at = -9, 30 do
      lines[#lines] = lines[#lines] .. shown(list[at])
    end
  end
  for _ = 1, 500 do
    on_list("insert", 0)
    on_list("insert", place(), 0)
    on_list("remove", place())
    on_list("move", math.random(-2, 8), math.random(-2, 8), place())
    on_list("concat", pick { "", "+", false } or nil, place(), place())
    on_list("unpack", place(), place())
    on_list("sort", pick { math.ult, false, 7 } or nil)
  end
  try("insert", table.insert, {})
  try("move", table.move, {}, math.mininteger, math.maxinteger, 1)
  try("move", function()
    return table.unpack(table.move({ 1, 2, 3 }, 1, 3, 2, { 9 }))
  end)
end

function families.control()
  local next_value = coroutine.wrap(function(first)
    local second = coroutine.yield(first, first)
    local _, third = pcall(coroutine.yield, second)
    error(select(2, xpcall(coroutine.yield, error, third)), 0)
  end)
  for turn = 1, 5 do
    try("resume", next_value, turn)
  end
  try("return", coroutine.resume, coroutine.create(select), 2, "a", "b", nil)
  try("create", coroutine.create, 7)
  try("handle", xpcall, error, string.upper, "no")
  try("load", function()
    return load(string.gmatch("return 1 + 2", "."))()
  end)
end

families[family]()
return table.concat(lines, "\n")
