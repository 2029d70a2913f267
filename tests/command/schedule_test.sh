#!/usr/bin/env bash
# Schedules, as `explain` and `--dump-after` show them and as `gen` prints them. Nothing is compiled.
source tests/support/test.sh

# The worked example of compiler/passes/schedule/place.c and fuse.c.
cat >"$scratch/example.lua" <<'END'
local mf = require "moonfuse"
local x = mf.input("x", { mf.count "batch", 64 })
local w, bias = mf.input("w", { 64, 10 }), mf.parameter("bias", { 10 })
local h = (x:matmul(w) + bias):tanh()
local e = h + h:exp()
local y = e / e:sum(1, true)
local top = e:max(1)
return mf.model { outputs = { y = y, top = top } }
END

# dump_after PASS [FLAG...]
dump_after() {
  moonfuse explain "$scratch/example.lua" --dump-after "$@" 2>dump >/dev/null
  tr -s ' ' <dump
}

test_the_worked_examples_quote_real_dumps() {
  local pass dump quotes quote
  for pass in place fuse; do
    dump=$(dump_after $pass)
    quotes=$(grep -oE '%[0-9]+ .*' "$root/compiler/passes/schedule/$pass.c" | tr -s ' ')
    while read -r quote; do
      expect_contains "$dump" "$quote"
    done <<<"$quotes"
  done
}

test_explain_shows_each_kernels_schedule() {
  expect_contains "$(moonfuse explain "$scratch/example.lua" --isa avx2)" \
    "Scheduled for avx2: 16 vector registers of 8 lanes" \
    "schedule: threads share each product; tiles of 6 rows by 2 vectors" \
    "schedule: each thread takes whole rows" " and 1 more: a loop of 10 terms by vectors" "y: a loop of 10 by vectors"
  expect_contains "$(moonfuse explain "$scratch/example.lua" --target cuda)" \
    "Scheduled for cuda: 128 multiprocessors" \
    "schedule: blocks of 256 threads take tiles of 16 by 16" \
    "schedule: blocks of 32 threads each take a row" " and 1 more: a block for each result" "y: a thread for each result"
}

test_schedules_and_launches_appear_after_their_passes() {
  expect_lacks "schedule:" dump_after lower
  expect_contains "$(dump_after schedule)" "schedule: each thread takes whole rows"
  expect_lacks "launch" dump_after memory --target cuda
  expect_contains "$(dump_after overlap --target cuda)" "launch 0: the batch, in stream 0" "launch 2: kernel 1, in stream 0"
}

# A thread takes 6 of these sequences at a time with AVX2's typical L2 cache, and 18 with one of 1 MiB.
test_generated_code_is_scheduled_for_typical_caches() {
  cat >wide.lua <<'END'
local mf, nn = require "moonfuse", require "moonfuse.nn"
return mf.model { outputs = { y = nn.lstm("rnn", 384)(mf.input("x", { mf.count "batch", 5, 4 })) } }
END
  moonfuse gen wide.lua --isa avx2 --out made
  expect_contains "$(grep mf_start_scan made/wide_infer.c)" ", 1, 6, step)"
}

run_tests "$@"
