#!/usr/bin/env bash
# `check` passes sound code, and names the line of a wrong or non-finite value.
source tests/support/test.sh

# graph LINE...: writes graph.lua, whose own lines start at line 5.
graph() {
  printf '%s\n' 'local mf = require "moonfuse"' \
    'local batch = mf.count "batch"' \
    'local x = mf.input("x", { batch, 3 })' \
    'local w = mf.parameter("w", { 3 }, 1)' "$@" >graph.lua
}

waves() {
  graph 'local squashed = (x * w):tanh()' \
    'local wave = squashed:sin()' \
    'return mf.model { outputs = { wave = wave }, loss = wave:sum() }'
}

# miscompile FUNCTION [BUILDS]: from here on the C compiler makes FUNCTION a thousandth too large, or only in the
# first BUILDS builds, each of which starts by asking for its version.
miscompile() {
  cat >faulty-cc <<END
#!/bin/sh
for word; do
  case \$word in
  --version) echo >>'$PWD/builds' ;;
  *.c) [ \$(wc -l <'$PWD/builds') -gt ${2:-1000} ] || sed -i 's/$1(/${factor:-1.001}f * $1(/g' "\$word" ;;
  esac
done
exec ${CC:-cc} "\$@"
END
  chmod +x faulty-cc
  export CC=$PWD/faulty-cc MOONFUSE_CACHE=$PWD/cache
}

test_sound_code_passes_with_each_tensors_error() {
  waves
  expect_contains "$(moonfuse check graph.lua)" " wave" " loss" " grad.w" "after one update" " w.exp_avg" "agrees"
}

test_a_wrong_value_is_traced_to_its_line() {
  waves
  miscompile mf_tanh
  expect_failure 1 'graph.lua:5: error: "wave" differs from the interpreter: it began here, where tanh' \
    moonfuse check graph.lua
}

test_bfloat16_is_allowed_its_rounding_and_little_more() {
  graph 'local y = mf.einsum("bi,ij->bj", mf.input("a", { mf.count "rows", 40 }), mf.parameter("m", { 40, 24 }, mf.normal(0, 0.1)))' \
    'return mf.model { outputs = { y = y:tanh() } }'
  expect_contains "$(moonfuse check graph.lua --precision bf16 2>&1)" agrees
  expect_contains "$(moonfuse check mlp --precision bf16 2>&1)" agrees # though rounding flips one of its ReLUs
  factor=1.1 miscompile mf_tanh
  expect_failure 1 '"y" differs' moonfuse check graph.lua --precision bf16
}

test_int8_is_allowed_its_rounding_and_little_more() {
  graph 'local y = mf.einsum("bi,ij->bj", mf.input("a", { mf.count "rows", 40 }), mf.parameter("m", { 40, 24 }, mf.normal(0, 0.1)))' \
    'return mf.model { outputs = { y = y:tanh() } }'
  expect_contains "$(moonfuse check graph.lua --precision int8 2>&1)" agrees
  factor=1.2 miscompile mf_tanh
  expect_failure 1 '"y" differs' moonfuse check graph.lua --precision int8
}

test_a_wrong_gradient_is_traced_to_its_line() {
  waves
  miscompile mf_cos
  expect_failure 1 'graph.lua:6: error: "grad.w" differs' moonfuse check graph.lua
  expect_contains "$message" "cos in this line's gradient"
}

test_a_wrong_update_is_found_although_the_weight_barely_moves() {
  graph 'return mf.model { loss = (x * w):sum(), optimizer = mf.adam { rate = 0.1 } }'
  miscompile mf_sqrt
  expect_failure 1 'graph.lua:5: error: the update of "w" differs' moonfuse check graph.lua
}

test_a_fault_that_needs_fusion_is_still_a_failure() {
  waves
  miscompile mf_tanh 1
  expect_failure 1 "but not when every value on the way to it is stored" moonfuse check graph.lua
}

test_a_gradient_that_cancels_to_noise_passes_even_through_adam() {
  graph 'local shift = mf.parameter("shift", { 1 }, 0.5)' \
    'return mf.model { loss = ((x * w + shift):softmax(-1) * x):sum() }'
  local seed
  for seed in 1 2 3 4 5 6; do
    moonfuse check graph.lua --seed "$seed"
  done
}

test_an_overflow_of_float32_is_blamed_and_a_mask_is_not() {
  graph 'local masked = x:masked_fill(mf.iota(3):eq(0), -math.huge)' \
    'local huge = (w * 100):exp()' \
    'return mf.model { loss = (masked + huge):logsumexp(-1):sum() }'
  expect_failure 1 'graph.lua:6: error: "loss" is not finite: it began here, where exp' moonfuse check graph.lua
}

test_an_underflow_of_float32_is_seen() {
  graph 'local tiny = (w * -200):exp()' \
    'local back = tiny:log()' \
    'return mf.model { loss = (back * x):sum() }'
  expect_failure 1 'graph.lua:6: error: "loss" is not finite' moonfuse check graph.lua
}

test_a_gradient_that_is_not_finite_names_its_line() {
  graph 'local zero = w * 0' \
    'local root = zero:sqrt()' \
    'return mf.model { loss = (root * x):sum() }'
  expect_failure 1 'graph.lua:6: error: "grad.w" is not finite' moonfuse check graph.lua
  expect_contains "$message" "in this line's gradient"
}

test_an_overflow_in_a_scan_is_blamed_where_it_first_happens() {
  graph 'local states = mf.full({ 9, 3 }, 2):scan(0, w, function(input, old)' \
    '  local halved = old / input' \
    '  return (halved + 2):exp()' \
    'end)' \
    'return mf.model { loss = states:sum() + x:sum() }'
  expect_failure 1 'graph.lua:7: error: "loss" is not finite: it began here, where exp' moonfuse check graph.lua
}

test_an_output_may_hold_a_masks_infinities() {
  graph 'return mf.model { outputs = { y = (x * w):masked_fill(x:gt(0), -math.huge) } }'
  moonfuse check graph.lua
}

test_a_model_that_needs_a_row_is_checked_without_empty_examples() {
  graph 'local length = mf.size_of(mf.ragged("length", batch))' \
    'return mf.model { loss = ((x * w):sum(-1) / length):sum() }'
  expect_contains "$(moonfuse check graph.lua 2>&1)" "without empty examples" "graph.lua:6" "agrees"
}

test_random_indices_that_leave_their_range_are_clamped_and_noted() {
  graph 'local picked = w:gather(0, mf.indices("at", { batch }) + 3)' \
    'return mf.model { loss = picked:sum() }'
  expect_contains "$(moonfuse check graph.lua 2>&1)" "graph.lua:5: with the random inputs a computed index" "agrees"
}

run_tests "$@"
