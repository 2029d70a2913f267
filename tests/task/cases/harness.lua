-- What the tests of tasks share. cases_test.c runs each case of the other files here.
local mf = require "moonfuse"
local text = require "moonfuse.text"

local harness = {}

function harness.same(actual, expected)
  actual, expected = text.to_json(actual), text.to_json(expected)
  if actual ~= expected then
    error(("expected %s\n  but got %s"):format(expected, actual), 2)
  end
end

function harness.refuses(part, f, ...)
  local ok, message = pcall(f, ...)
  if ok or not message:find(part, 1, true) then
    error(("expected an error with %q, but got %s"):format(part, ok and "none" or message), 2)
  end
end

-- Gives a function that reads a string as the task would read a pipe named "f", or a regular file of the
-- given name.
function harness.reader(task)
  return function(content, unlabelled, settings, file_name)
    local records, number, next_line = {}, 0, (content .. "\n"):gmatch "(.-)\n"
    local function lines()
      local line = next_line()
      number = number + 1
      return line and number, line
    end
    local source = { name = file_name or "f", is_file = file_name ~= nil, lines = lines, labelled = not unlabelled }
    task.read(source, function(record)
      records[#records + 1] = record
    end, settings or {})
    return records
  end
end

-- A file of cases returns this.
function harness.run(cases)
  local chosen = mf.options({ case = "" }).case
  if chosen == "" then
    for name in pairs(cases) do
      mf.input(name, { 1 }) -- tells the runner of it
    end
  else
    cases[chosen]()
  end
  return mf.model { outputs = { y = mf.iota(1) } }
end

return harness
