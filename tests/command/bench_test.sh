#!/usr/bin/env bash
# What `bench` reports. No figure is judged by its size.
source tests/support/test.sh

cat >"$scratch/line.lua" <<'END'
local mf = require "moonfuse"
local x = mf.input("x", { mf.count "batch" })
return mf.model { loss = (x * mf.parameter("w", {}, 1)):tanh():square():mean() + 1 }
END

test_both_variants_start_from_the_same_loss_and_an_empty_cache() {
  mkdir temporary
  local number='([0-9][0-9.e-]*)' json
  local result="\\{\"step_ms\": $number, \"first_step_s\": $number, \"peak_mb\": $number, "
  result+="\"loss\": ([0-9]\\.[0-9]{3})[0-9]*\\}"
  json=$(TMPDIR=$PWD/temporary MOONFUSE_CACHE=$PWD/unused \
    moonfuse bench "$scratch/line.lua" --batch 3 --threads 1 --json)
  [[ $json =~ ^\{\"fused\":\ $result,\ \"unfused\":\ $result\}$ ]] || fail "$json"
  expect_equal "${BASH_REMATCH[4]}" "${BASH_REMATCH[8]}"
  [[ ! -e unused && -z $(ls temporary) ]]
}

test_the_table_can_leave_out_the_unfused_variant() {
  local table
  table=$(moonfuse bench "$scratch/line.lua" --threads 1 --fused-only)
  expect_contains "$table" "step (ms)" $'\nfused '
  [[ $table != *unfused* ]]
}

test_inference_is_timed_on_request_and_has_no_loss() {
  expect_contains "$(moonfuse bench mlp --program infer --batch 1 --fused-only --json)" '"loss": null'
}

test_a_failure_in_the_measuring_process_is_reported() {
  CC=no-such-compiler expect_failure 1 "no-such-compiler" moonfuse bench "$scratch/line.lua"
}

run_tests "$@"
