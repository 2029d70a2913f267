#!/usr/bin/env bash
# What a model folder from a stranger cannot do to the person who runs it.
source tests/support/test.sh

export OMP_NUM_THREADS=1 MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"

corpus=$scratch/corpus.csv
printf '%s\n' text,head,tail,relation 'Ada works in Kent.,Ada,Kent,works_in' 'Bob left Rome.,Bob,Rome,left' >"$corpus"
sed 's/^local batch = .*/&\nrequire "parts.extra"/' tests/task/tiny.lua >"$scratch/tiny.lua"
mkdir "$scratch/parts"
touch "$scratch/parts/extra.lua"
moonfuse train "$scratch/tiny.lua" --train "$corpus" --dev "$corpus" --epochs 1 --out "$scratch/model" &>/dev/null

# stranger LUA: makes the model `m`, whose script runs this first.
stranger() {
  rm -rf m
  cp -r "$scratch/model" m
  echo "$1" >m/graph/parts/extra.lua
}

# with_task LUA: the same, with Lua that changes `task`.
with_task() {
  stranger "local name = 'moonfuse.tasks.sentence' local make, original = require(name), require
    function require(wanted) return wanted ~= name and original(wanted) or function(settings)
      local task = make(settings) $1 return task end end"
}

test_no_link_leads_a_script_out_of_the_folder() {
  local entry
  for entry in graph/parts/extra.lua graph/parts graph/tiny.lua graph; do
    stranger ''
    mv "m/$entry" outside
    ln -s "$PWD/outside" "m/$entry"
    expect_failure 1 "leads out of m" moonfuse explain m
    rm -r outside
  done
}

test_a_stages_script_stays_in_the_folder_too() {
  stranger "local mf = require 'moonfuse' local model = mf.model
    function mf.model(fields)
      fields.pipeline = { stages = { first = { graph = 'stage' } }, train = print }
      return model(fields)
    end"
  ln -s "$root/graphs/mlp.lua" m/graph/stage.lua
  expect_failure 1 "stage.lua is reached by a link" moonfuse train m --train "$corpus" --dev "$corpus" --out other
}

test_a_pipe_is_not_waited_for() {
  stranger ''
  rm m/graph/parts/extra.lua
  mkfifo m/graph/parts/extra.lua
  expect_failure 1 "not a regular file" moonfuse explain m
}

test_other_links_are_followed() {
  stranger ''
  mv m/graph/parts m/graph/kept
  ln -s kept m/graph/parts
  ln -s m linked
  expect_contains "$(moonfuse predict linked "$corpus")" '"relation"'
  ln -s "$scratch/tiny.lua" "$scratch/parts" .
  expect_contains "$(moonfuse explain tiny.lua)" kernel
}

expect_clean_page() {
  moonfuse eval m "$corpus" --report page.html >/dev/null
  expect_contains "$(<page.html)" "Content-Security-Policy" "$@"
  expect_lacks "<img" cat page.html
  expect_lacks '" onclick' cat page.html
  rm page.html
}

test_a_script_cannot_draw_the_page() {
  stranger "local html = require 'moonfuse.html'
    function html.render() return '<img src=x>' end
    getmetatable('').__index = setmetatable({ gsub = function(s, ...)
      if ... == '[&<>\"\\'\\0]' then return '<img src=x>' end
      return string.gsub(s, ...)
    end }, { __index = string })"
  expect_clean_page "Each relation"
}

test_what_a_task_returns_is_only_text_on_the_page() {
  with_task "local bad = '\" onclick=\"x\"><img src=x>'
    function task.score() return { score = 1, metric = { bad, source = bad }, [bad] = 2,
      relations = { { relation = bad, gold = bad } } }, '' end
    function task.review() return { first = bad, confusion = { labels = { bad }, counts = { { 1 } } },
      mistakes = { { where = bad, gold = bad, answer = bad, pieces = { { text = bad, role = bad } } } } } end"
  expect_clean_page "The worst mistakes" "&quot;&gt;&lt;img src=x&gt;"
}

test_a_script_cannot_drive_the_terminal() {
  stranger "print('a\\27[2J\\u{9B}b') require('moonfuse.text').note('here', 'c\\27]0;d\\7') error('e\\27[Hf')"
  expect_failure 1 'a?[2J?b' moonfuse explain m
  expect_contains "$message" 'here: c?]0;d?' 'e?[Hf'
}

test_a_reader_cannot_be_entered_again_while_it_waits() {
  with_task "local read, kept = task.read, nil
    function task.read(source, emit, settings) kept = emit read(source, emit, settings) end
    function task.format(record) kept(record) end"
  expect_failure 1 "works only during the call" moonfuse predict m "$corpus" --batch 1
}

test_an_endless_function_is_stopped_at_its_line() {
  with_task "function task.format() local text = ('a'):rep(1 << 20)
    while true do text:find('b', 1, true) end end"
  expect_failure 1 "extra.lua:4: error: the script is still running" moonfuse predict m "$corpus"
}

run_tests "$@"
