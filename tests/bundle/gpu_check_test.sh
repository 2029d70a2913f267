#!/usr/bin/env bash
# What tests/bundle/gpu-check.sh concludes, when scripts stand in for everything that it runs.
source tests/support/test.sh
export MOONFUSE_GPU_SEEDS=1
unset MOONFUSE_EMULATED

# stand_in PATH [CODE]
stand_in() {
  mkdir -p "$(dirname "$1")"
  printf '#!/bin/sh\necho "%s $*" >>calls\n%s\n' "$1" "${2-}" >"$1"
  chmod +x "$1"
}

make_a_machine() {
  mkdir -p graphs bench/peers
  echo "    small = {}," >graphs/first.lua
  touch graphs/second.lua
  echo "def first():" >bench/peers/models.py
  stand_in build/moonfuse "echo a label"
  for program in build/tests/graphs_cases_test bin/{compute-sanitizer,make,nvcc,nvidia-smi,python3}; do
    stand_in "$program"
  done
  PATH=$PWD/bin:$PATH
}

# expect_verdict STATUS PART...
expect_verdict() {
  local status=0
  "$root/tests/bundle/gpu-check.sh" logs >output || status=$?
  expect_contains "$(cat output)" "${@:2}"
  expect_equal $status "$1"
}

test_every_listed_graph_is_checked_and_timed() {
  make_a_machine
  expect_verdict 0 "0 failed" "skipped  race second: bench/peers has no model second"
  expect_contains "$(cat calls)" "check --target cuda graphs/second.lua --no-fuse" "--tool racecheck" \
    "check --target cuda graphs/first.lua --define=recipe=small" \
    "bench graphs/second.lua --target cuda" "race.py first --device cuda"
}

test_one_failure_fails_the_run_but_does_not_end_it() {
  make_a_machine
  stand_in build/moonfuse 'echo a difference; ! echo "$*" | grep -q "second.lua --no-fuse"'
  expect_verdict 1 "FAILED   check second unfused" "a difference" "ok       race first" "1 failed"
}

test_labels_that_differ_between_targets_fail() {
  make_a_machine
  stand_in build/moonfuse 'echo "$*"'
  expect_verdict 1 "FAILED   train on the GPU"
}

test_a_sanitizer_that_refuses_the_device_is_a_skip_and_its_findings_are_failures() {
  make_a_machine
  stand_in bin/compute-sanitizer "echo '========= Error: Device not supported'; exit 1"
  expect_verdict 0 "skipped  memcheck first: compute-sanitizer refuses this device"
  stand_in bin/compute-sanitizer "echo '========= Invalid __global__ write'; exit 1"
  expect_verdict 1 "FAILED   memcheck first"
}

test_results_and_speed_may_be_checked_apart() {
  make_a_machine
  MOONFUSE_GPU_ONLY=results expect_verdict 0 "ok       memcheck first"
  expect_equal "$(grep -c race.py calls)" 0
  rm calls
  MOONFUSE_GPU_ONLY=speed expect_verdict 0 "ok       race first"
  expect_equal "$(grep -c compute-sanitizer calls)" 0
}

test_running_out_of_time_is_a_failure() {
  make_a_machine
  MOONFUSE_GPU_SECONDS=0 expect_verdict 1 "out of time"
}

test_emulation_is_never_a_pass() {
  make_a_machine
  MOONFUSE_EMULATED=1 expect_verdict 77 "skipped  bench first: it needs a real GPU" "This was emulation"
}

run_tests "$@"
