-- Walks everything that a script can call, and fails unless each function has a signature and keeps to it.
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local signature = require "moonfuse.signature"

local MISFIT = coroutine.create(print) -- no parameter takes a thread
local walked = 0

local function assert_refused(where, words, ...)
  local succeeded, message = pcall(...)
  assert(not succeeded and message:find(words), ("%s: expected %q, but got %s"):format(where, words, message))
end

---Calls with nothing but `value`, at a position.
local function call_with(public, position, value)
  return public(table.unpack({ [position] = value }, 1, position))
end

local function check_kinds(where, parameters)
  for _, parameter in ipairs(parameters or {}) do
    local takes_anything = parameter.kind.wanted == "a value"
    assert(takes_anything or parameter.kind.accept(MISFIT, where) == nil, where .. " takes a thread")
  end
end

local function check_function(where, public)
  local row = assert(signature.of(public), where .. " has no signature")
  if not row.rest then
    assert_refused(where, "too many", call_with, public, #row + 2, 7)
    assert_refused(where, row.settings and "table of named fields" or "too many", call_with, public, #row + 1, 7)
    assert_refused(where, 'unknown field "nonsense"', call_with, public, #row + 1, { nonsense = 1 })
    assert_refused(where, "7 has no name", call_with, public, #row + 1, { 7 })
  end
  check_kinds(where, row)
  check_kinds(where, row.settings)
  check_kinds(where, { row.rest })
  walked = walked + 1
end

local function walk(where, value)
  if type(value) == "function" then
    check_function(where, value)
  elseif type(value) == "table" then
    for key, member in pairs(value) do
      walk(where .. "." .. key, member)
    end
  end
end

walk("mf", mf)
walk("nn", nn)
walk("bert", bert)
walk("decoder", require "moonfuse.decoder")
walk("Tensor", require("moonfuse.tensor").methods)
walk("clustering", require "moonfuse.clustering")
local TASKS = "bag causality document entity_graph joint language marked_document marked_sentence sentence"
for task in TASKS:gmatch "%S+" do
  walk(task, (require("moonfuse.tasks." .. task)))
end
assert(walked > 130, "the walk missed most of the language")

return mf.model { outputs = { one = mf.tensor(1.0) } }
