-- The sentence task, and the modules under it.
local harness = require "harness"
local label_files = require "moonfuse.tasks.label_files"
local scores = require "moonfuse.tasks.scores"
local text = require "moonfuse.text"
local task = require "moonfuse.tasks.sentence" { max_distance = 2 }

local same, refuses, read = harness.same, harness.refuses, harness.reader(task)

local function gist(record)
  local head, tail = record.entities[1].mentions[1], record.entities[2].mentions[1]
  return { table.concat(record.words, " "), head.first, head.last, tail.first, tail.last, record.facts[1].relation }
end

-- Answers each example of the records with the label that `answers` names.
local function predict(records, state, answers)
  local predictions = {}
  for i, record in ipairs(records) do
    local outputs = {}
    for at in ipairs(task.encode(record, state, false)) do
      local answer, logits = table.remove(answers, 1), {}
      for id, name in ipairs(state.labels.names) do
        logits[id] = name == answer and math.log(3) or 0
      end
      outputs[at] = { logits = logits }
    end
    predictions[i] = task.decode(record, outputs, state)
  end
  same(answers, {})
  return predictions
end

local cases = {}

function cases.tokenizer_gives_words_and_character_offsets()
  same({ text.tokenize "Öl's 3rd…東京\u{A0}Cafe\u{301}" }, {
    { "öl", "'", "s", "3rd", "...", "東", "京", "café" },
    { 0, 2, 3, 5, 8, 9, 10, 12 },
    { 2, 3, 4, 8, 9, 10, 11, 17 },
  })
end

function cases.json_keeps_the_order_asked_for_and_prints_tidily()
  local object = text.ordered({ b = 0.93, z = {}, a = '"é\n' }, { "z" })
  assert(text.to_json(object) == '{"z": [], "a": "\\"é\\n", "b": 0.93}')
  object.z = object
  refuses("holds itself", text.to_json, object)
end

function cases.every_form_gives_the_same_example()
  local sentence, tagged = "The tea pot, a lid.", "The <e1>tea pot</e1>, a <e2>lid</e2>."
  for _, content in ipairs {
    '7\t"' .. tagged .. '"\nhas\nComment: none\n',
    tagged .. "\thas",
    "The <E1>tea pot</E1>, a<e2>lid</e2>.\n\nhas",
    "1 1 2 5 5 The tea pot , a lid .",
    '{"token": ["The","tea","pot,","a","lid","."], "h": {"pos": [1,3]}, "t": {"pos": [4,5]}, "relation": "has"}',
    '{"text": "' .. sentence .. '", "h": {"pos": [4, 11]}, "t": {"pos": [15, 18]}, "relation": "has"}',
    '{"text": "' .. sentence .. '", "head": "Tea Pot", "tail": "lid", "relation": "has"}',
    '[\n{"text": "'
      .. sentence
      .. '", "entities": [{"name": "tea pot"}, {"name": "it", "spans": [[15, 18]]}],\n'
      .. '"relations": [{"head": 0, "tail": 1, "relation": "has"}]}\n]',
    'text,head,tail,relation\n"' .. sentence .. '",tea pot,lid,has',
    "My data;;;\n\n Relation ;TAIL;Head;Text\n;;;\nhas;lid;tea pot;" .. sentence,
    'head\ttail\ttext\tnote\trelation\ntea pot\tlid\t"The tea\npot, a lid."\t\thas',
    'label,sentence\nhas,"' .. tagged .. '"',
    'label,sentence\n1.0,"' .. tagged .. '"',
    '{"Sentence": "' .. tagged .. '", "label": 1.0}',
    '{"text": "' .. tagged .. '", "relation": "has", "label": 0}',
    '7\t"' .. tagged .. '"\t"has"',
    tagged .. '\n"has"',
    '7\t"The <e1>tea pot</e1>, a <e2>lid</e2>\t."\nhas\nComment: not <e1>tea</e1>',
    "text;head;tail;size;relation\n" .. sentence .. ';"tea pot";lid;5";"has"',
  } do
    local records = read(content, false, { labels = { name = "l", text = "none\nhas\n" } })
    same(#records, 1)
    same(gist(records[1]), { "the tea pot , a lid .", 2, content:find '"token"' and 4 or 3, 6, 6, "has" })
  end
end

function cases.unescaped_quotes_stay_in_the_text()
  same(read('text\thead\ttail\n"Hot" tea, 5" cup\ttea\tcup', true)[1].text, '"Hot" tea, 5" cup')
  same(read('3\t""Hot" <e1>tea</e1> <e2>cup</e2>"', true)[1].text, '"Hot" tea cup')
end

function cases.a_field_that_is_not_csv_leaves_the_others_as_they_are()
  for row, fields in pairs {
    ['5" cup,"a, b",'] = { '5" cup', "a, b", "" },
    ['"Stop" she said "now","x""y", '] = { '"Stop" she said "now"', 'x"y', "" },
    [',"a,b'] = { "", '"a', "b" },
  } do
    same({ text.split_row(row, ",") == nil, (text.split_row(row, ",", false, true)) }, { true, fields })
  end
  same(read('text,head,tail\n"a, ""b""\nc",a,c', true)[1].text, 'a, "b"\nc')
end

function cases.the_parser_finds_where_a_json_object_ends()
  local long = ("9"):rep(3000)
  local object = '{"text": "a } b \\" {", "head": "a", "tail": "b", "x": [NaN, {"id": ' .. long .. '}], "id": %s}'
  local records =
    read(object:format(long) .. object:format(2) .. ' [{"text":\n"a b",\n\n"head": "a", "tail": "b"}]', true)
  same({ records[1].id, records[1].text, records[2].id, records[3].text }, { long, 'a } b " {', 2, "a b" })
  refuses(
    "f:3: bad JSON: invalid token near 'x' (column 7), in the object that starts on line 1",
    read,
    '{\n"a": 1,\n "b": x}'
  )
  refuses("f:1: bad JSON: the object that starts here is not closed", read, '{\n"a": 1')
end

function cases.no_example_is_taken_for_something_else()
  for content, texts in pairs {
    ['text\thead\ttail\n"Hot tea cup\ttea\tcup\ntea cup 5"\ttea\tcup'] = { '"Hot tea cup', 'tea cup 5"' },
    ["<e1>a</e1> <e2>b</e2>\nComment: <e1>a</e1> <e2>b</e2>"] = { "a b", "Comment: a b" },
    ["{x} <e1>a</e1> <e2>b</e2>"] = { "{x} a b" },
    ["0 0 0 2 2 a , text , head , b"] = { "a , text , head , b" },
    ['Text\n"<e1>a</e1>, ""<e2>b</e2>"""\n<e1>a</e1>, <e2>b</e2>'] = { 'a, "b"', "a, b" },
    ['{"text": "a 747", "head": "a", "tail": 747}'] = { "a 747" },
  } do
    local found = {}
    for i, record in ipairs(read(content, true)) do
      found[i] = record.text
    end
    same(found, texts)
  end
end

function cases.a_bad_line_names_its_place_and_cause()
  local good, plain = "<e1>a</e1> <e2>b</e2>\tr\n", '{"text": "a b", "entities": ["a", %s], "relations": [%s]}'
  for content, part in pairs {
    [good .. "<e1>a</e1> <e2>b\tr"] = "f:2: the sentence has no </e2>",
    [good .. "<e1>a</e1> <e1>b</e1>\tr"] = "f:2: the sentence has <e1> twice",
    [good .. "<e1></e1> <e2>b</e2>\tr"] = "f:2: no text lies between",
    [good .. "No tags here."] = 'f:2: cannot read "No tags here."',
    ["No tags here.\n" .. good] = "f:1: cannot read",
    [good .. "<e1>a</e1> <e2>b</e2>\n" .. good] = "f:2: this example has no label",
    ['1\t"<e1>a</e1> <e2>b</e2>"'] = "f:1: the file has no labels",
    [good .. '{"text": '] = "f:2: bad JSON",
    ['{"text": "a b"}'] = 'f:1: the object needs "entities"',
    ["0 0 0 2 2 a b"] = "f:1: words 2 to 2 are not among",
    [plain:format('{"name": "b", "spans": [[2, 4]]}', "")] = "f:1: the span [2, 4]",
    [plain:format('"b"', '{"head": 0, "tail": 2, "relation": "r"}')] = 'f:1: a relation\'s "tail" is 2',
    ["text,head,tail,relation\na, b,a,b,r"] = "f:2: the row has 5 fields",
    ['text,head,tail,relation\n"a b,a,b,r\na b,a,b,r'] = "f:2: a field opens with",
    ["head,tail,relation\na,b,r"] = 'f:1: the header has no "text"',
    ["text,head,relation\na b,a,r"] = "f:2: the text has no <e1> and <e2> tags, and the header does not have both",
    ["text,head,tail,relation\na b,,b,r"] = 'f:2: "head" is missing or empty',
    ["1\t<e1>a</e1> <e2>b</e2>\tr\tnote"] = "f:1: the line has more fields",
    ['1\t"<e1>a</e1> <e2>b</e2>"\tr\tnote'] = "f:1: the line has more fields",
    ['"1"\t"<e1>a</e1> <e2>b</e2>"\t"r"\t"note"'] = "f:1: the line has more fields",
    ["1;A <e1>a</e1> <e2>b</e2>;r"] = "f:1: this looks like a row of a table",
    ['"A <e1>a</e1> <e2>b</e2>",r'] = "f:1: this looks like a row of a table",
    ["1\tnews\t<e1>a</e1> <e2>b</e2>\tr"] = "f:1: the line has more fields",
    ['{"Text": "a", "sentence": "b"}'] = 'f:1: the object has two keys for "text"',
    [plain:format('{"name": "b", "spans": [2, 3]}', "")] = 'f:1: "spans" must be a list of pairs',
  } do
    refuses(part, read, content)
  end
end

function cases.words_seen_once_are_unknown_unless_they_have_a_vector()
  local records = read "<e1>a</e1> b <e2>c</e2>\tr\n<e1>b</e1> b <e2>a</e2> d\tOther"
  same(task.prepare(records, {}).state.words, { "<unk>", "b", "a" })
  local prepared = task.prepare(records, {}, function()
    return { "the", "d", "a" }, 7
  end)
  same(prepared.state.words, { "<unk>", "b", "a", "the", "d" })
  same(prepared.options, { vocab = 5, relations = 2, word = 7 })
end

function cases.an_entity_is_the_last_word_of_its_closest_mention()
  local records = read "text,head,tail,relation\nx y z z z x y w,x y,w,r\nw w,w,w,NA"
  local state = task.prepare(records, {}).state
  same(state.words, { "<unk>", "w", "z", "x", "y" })
  same(task.encode(records[1], state, true)[1], {
    words = { 3, 4, 2, 2, 2, 3, 4, 1 },
    head = 4,
    tail = 1,
    head_dist = { 4, 4, 4, 4, 4, 3, 2, 1 },
    tail_dist = { 4, 4, 4, 4, 4, 4, 3, 2 },
    label = 1,
  })
  same(task.encode(records[2], state, true)[1].tail_dist, { 3, 2 })
end

function cases.unlisted_pairs_are_negative_and_are_left_out_of_answers()
  local records =
    read '{"id": 5, "text": "Ä b c", "entities": ["Ä", "b", "c"], "relations": [{"head":2, "tail":0, "relation":"r"}]}'
  local state = task.prepare(records, {}).state
  same(state.labels.names, { "r", "no_relation" })
  local ids = {}
  for i, example in ipairs(task.encode(records[1], state, true)) do
    ids[i] = example.label
  end
  same(ids, { 1, 1, 1, 0, 1, 1 })
  local no = "no_relation"
  local prediction = predict(records, state, { no, no, no, "r", no, no })[1]
  local line = '{"id": 5, "relations": [{"head": "c", "tail": "Ä", "relation": "r", "score": 0.75, '
    .. '"head_span": [4, 5], "tail_span": [0, 1]}]}'
  same(task.format(records[1], prediction, state, "json"), line)
end

function cases.skipped_and_unknown_examples_stay_in_recall()
  local header = "text,head,tail,relation\n"
  local state = task.prepare(read(header .. "a b,a,b,r\na b,a,b,Other"), {}).state
  local records = read(header .. "a b,a,b,r\na b,a,missing,r\na c,a,c,new\na d,a,d,NA\na e,a,e,none")
  local result = task.score(records, predict(records, state, { "r", "Other", "Other", "r" }), state)
  result.relations = nil
  same(setmetatable(result, nil), {
    score = 40.0,
    metric = "micro-F1",
    micro_f1 = 40.0,
    macro_f1 = 25.0,
    accuracy = 40.0,
    precision = 50.0,
    recall = 33.33,
    examples = 5,
    skipped = 1,
    unknown_labels = 1,
  })
end

function cases.the_wrong_direction_is_an_error_in_the_official_score()
  local result = scores.compute({
    { gold = "A(e1,e2)", answer = "A(e1,e2)" },
    { gold = "A(e2,e1)", answer = "A(e1,e2)" },
    { gold = "B(e1,e2)", answer = "B(e1,e2)" },
    { gold = "B(e2,e1)" },
    { gold = "Other", answer = "C(e1,e2)" },
  }, "Other", true)
  same(scores.round(result.macro_f1, 2), 58.33) -- A has 50 and B 66.67; C is not among the gold labels
end

function cases.the_negative_label_can_be_named()
  local records = read "<e1>a</e1> <e2>b</e2>\tOther\n<e1>a</e1> <e2>b</e2>\tUnrelated"
  same(task.prepare(records, { negative = "unrelated" }).state.labels.negative, "Unrelated")
  refuses('no label is "x"; they are Other, Unrelated', task.prepare, records, { negative = "x" })
end

function cases.a_label_after_a_quoted_sentence_may_hold_marks()
  local records = read '1\t"<e1>a</e1> <e2>b</e2>"\tx<y\n2\t"<e1>a</e1> <e2>b</e2>"\tsays "x"!'
  same(task.prepare(records, {}).state.labels.names, { 'says "x"!', "x<y" })
end

function cases.labels_that_differ_in_how_accents_are_written_are_one()
  local pair = "<e1>a</e1> <e2>b</e2>\t"
  local records = read(pair .. table.concat({ "né", "né", "ne\u{301}", "NÉ", "ne" }, "\n" .. pair))
  same(task.prepare(records, {}).state.labels.names, { "né", "ne" })
end

function cases.labels_that_differ_in_case_take_the_commonest_spelling()
  local pair = "<e1>a</e1> <e2>b</e2>\t"
  local records = read(pair .. table.concat({ "Has", "has", "has\u{A0}", "NA", "Other" }, "\n" .. pair))
  local state = task.prepare(records, {}).state
  same(state.labels.names, { "has", "NA" })
  same({ task.encode(records[1], state, true)[1].label, task.encode(records[5], state, true)[1].label }, { 0, 1 })
end

function cases.full_width_letters_match_their_name()
  same(gist(read("text,head,tail,relation\nＴｅａ cup,tea,cup,r")[1]), { "tea cup", 1, 1, 2, 2, "r" })
end

function cases.label_files_come_in_several_forms()
  for _, content in ipairs {
    "NA\nborn in\n",
    "Label\nNA\nborn in\n",
    "label,id\nNA,0\nborn in,1",
    "2\nborn in 1\nNA 0\n",
    "0\tNA\n1\tborn in\n",
    'relation,id\n"NA","0",\n,,\n"born in",1.0,\n',
    '{"born in":1,"NA":0}',
    '{"born in":"1","NA":0.0}',
    '{"1": "born in", "0": "NA"}',
    '["NA", "born in"]',
  } do
    same(label_files.read { name = "l", text = content }, { "NA", "born in" })
  end
  same(label_files.read { name = "l", text = "Has (e1, e2)\nNA" }, { "Has(e1,e2)", "NA" })
end

function cases.a_doubtful_label_file_is_refused()
  for content, part in pairs {
    ["a 0\nb 2\n"] = "l: no label has the number 1",
    ["a,0\nb,n/a\nc,2\n"] = 'l:2: "b,n/a" has no whole number',
    ["a,?\nb,1\n"] = 'l:1: "a,?" has no whole number',
    ["a,0e0\nb,1e0\n"] = 'l:1: "a,0e0" has no whole number',
    ["a,0\nb,0\n"] = "l:2: two labels have the number 0",
    ["a\nb\n\nA\n"] = 'l:4: "A" is listed twice',
    ["Other\nType 1\n"] = "list them in JSON",
    ["# mine\na\nb\n"] = 'l:1: "# mine" is not a label',
    ["['a', 'b']"] = "l:1: bad JSON",
    ["\n"] = "l: there are no labels",
  } do
    refuses(part, label_files.read, { name = "l", text = content })
  end
end

return harness.run(cases)
