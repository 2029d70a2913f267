-- In `predict`, a bad entry is reported and costs no other.
local harness = require "harness"

local same, refuses = harness.same, harness.refuses

-- The records' ids and the places of the faults, in the order in which they came.
local function outcome(lines, name)
  local events, number = {}, 0
  local source = { name = "f", labelled = false }
  function source.any_lines()
    number = number + 1
    local line = lines[number]
    return line and number, line, line and line:find "\26" and ("f:%d: not UTF-8"):format(number) or nil
  end
  function source.report(message)
    events[#events + 1] = message:match "^f: item %d+" or message:match "^f:%d+"
  end
  require("moonfuse.tasks." .. (name or "sentence"))({}).read(source, function(record)
    events[#events + 1] = record.id
  end, {})
  return table.concat(events, " ")
end

local OBJECT, TAGGED = '{"text": "a b", "head": "a", "tail": "b"}', "<e1>a</e1> <e2>b</e2>"

local cases = {}

function cases.a_bad_json_line_costs_only_itself_wherever_it_is()
  for _, bad in ipairs {
    '{"head": "a"}',
    '{"text": oops}',
    '{"text": "a b',
    '{"text": "a b",',
    '{"text": "a b", "entities": [',
    "{",
    '{"text": "a \26", "head": "a", "tail": "b"}',
    '{"text": "ab cd", "entities": [{"name": "cd", "spans": [[1, 4]]}]}',
    "Traceback (most recent call last):",
  } do
    same({ bad, outcome { OBJECT, bad, OBJECT, OBJECT } }, { bad, "1 f:2 3 4" })
    same({ bad, outcome { bad, OBJECT, OBJECT } }, { bad, "f:1 2 3" })
    same({ bad, outcome { OBJECT, bad } }, { bad, "1 f:2" })
  end
  same(outcome { OBJECT, '{"text": "a b",', TAGGED }, "1 f:2 3")
  same(outcome { OBJECT, '[{"text": "a', OBJECT .. "}", OBJECT }, "1 f:2 3 f:3 4")
end

function cases.a_bad_object_of_several_lines_is_one_entry()
  same(outcome { "{", ' "text": "a b,', ' "head": "a"', "}", "{", OBJECT:sub(2) }, "f:2 2")
end

function cases.a_bad_item_of_an_array_costs_only_itself()
  same(outcome { ('[%s, {"a": 1}, {"a": oops}, {"a": "\26"}, %s]'):format(OBJECT, OBJECT) }, "1 f: item 2 f:1 f:1 5")
end

function cases.a_bad_item_is_passed_over_with_all_that_it_holds()
  same(outcome { "[{", '"a": oops, "b": "}]", "c": [', OBJECT, "]},", OBJECT, "]" }, "f:2 2")
  same(outcome { '{"text": oops,', ' "head": "a",', ' "tail": "b"}', OBJECT }, "f:1 2")
end

function cases.a_bad_row_costs_only_itself()
  for _, bad in ipairs { "a b,a,b,c", "a b,a,", '"a b,a,b', "a \26 b,a,b" } do
    same({ bad, outcome { "A title", "text,head,tail", "a b,a,b", bad, "a b,a,b", '"a b",a,b' } }, { bad, "1 f:4 3 4" })
  end
end

function cases.a_line_without_tags_is_a_label_only_if_it_looks_like_one()
  for _, bad in ipairs { "a moved to b", "林舟搬到了青川镇。", "林舟搬到了青川镇", "<e1>a</e1> b" } do
    same({ bad, outcome { TAGGED, bad, TAGGED } }, { bad, "1 f:2 3" })
  end
  same(outcome { TAGGED, "Has(e1, e2)", "<e1>a</e1> b", "born in", TAGGED, "Other" }, "1 f:3 3")
end

function cases.the_causality_task_goes_on_too()
  same(outcome({ '{"text": "a"}', '{"text": 1}', '{"text": "a', "b \26", "c" }, "causality"), "1 f:2 f:3 f:4 5")
end

function cases.a_file_in_no_known_form_gets_one_message_soon()
  for _, line in ipairs { "Only prose.", '{"body": "a"}', "\26\26" } do
    local endless = setmetatable({}, {
      __index = function()
        return line
      end,
    })
    refuses("None of the next 100 entries can be read", outcome, endless)
    refuses("f:1: ", outcome, { line, line })
  end
end

return harness.run(cases)
