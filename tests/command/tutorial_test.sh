#!/usr/bin/env bash
# Runs the code in docs/tutorial.md.
source tests/support/test.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"

blocks() { awk -v start="\`\`\`$1" '/^```/ { inside = $0 == start; next } inside' "$root/docs/tutorial.md"; }

test_the_tutorial_trains_a_model_that_answers_rightly() {
  cp "$root/graphs/samples/sentences.txt" .
  blocks lua >gru.lua
  eval "$(blocks sh)" >printed
  expect_contains "$(<printed)" '"relation": "Cause-Effect(e2,e1)"'
  expect_at_least "$(tail -n 1 model/metrics.jsonl)" score 80
  [[ -s model/report.html && -s code/gru_train.c ]]
}

run_tests "$@"
