#!/usr/bin/env bash
# A topk along a count is refused where the count is too small. tests/graphs/cases/sorting.lua has the values.
source tests/support/test.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0"

# model K AXIS: writes graph.lua, with the topk on line 4. Only its positions are used, so no gather checks them.
model() {
  printf '%s\n' 'local mf = require "moonfuse"' \
    'local batch = mf.count("batch", 3)' \
    'local x, y = mf.input("x", { batch, mf.ragged("length", batch, 4) }), mf.input("y", { batch })' \
    "local _, best = ($2 == 0 and y or x):topk($1, $2)" \
    'return mf.model { outputs = { best = best } }' >graph.lua
}

# Two examples, of lengths 3 and 2.
write_inputs() {
  python3 - <<'END'
import json, struct
header = json.dumps({
    "x": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
    "y": {"dtype": "F32", "shape": [2], "data_offsets": [24, 32]},
    "length": {"dtype": "I32", "shape": [2], "data_offsets": [32, 40]},
}).encode()
open("in", "wb").write(struct.pack("<Q", len(header)) + header + struct.pack("<8f2i", *range(8), 3, 2))
END
}

test_an_example_with_too_few_elements_is_refused() {
  write_inputs
  model 2 1
  moonfuse run graph.lua --in in --out out
  model 3 1
  expect_failure 1 "example 1: axis length has size 2, but the topk at graph.lua:4 takes 3" \
    moonfuse run graph.lua --in in --out out
}

test_a_batch_with_too_few_rows_is_refused() {
  write_inputs
  model 3 0
  expect_failure 1 "axis batch has size 2, but the topk at graph.lua:4 takes 3" moonfuse run graph.lua --in in --out out
}

test_random_batches_and_generated_code_know_how_many_are_taken() {
  local axis
  for axis in 0 1; do
    model 30 "$axis"
    moonfuse check graph.lua
  done
  moonfuse gen graph.lua --out out
  expect_contains "$(cat out/graph_infer.c)" ".taken = 30"
}

run_tests "$@"
