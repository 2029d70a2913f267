#!/usr/bin/env bash
# Input past a limit in docs/limits.md is refused in words, within 2 GB of memory.
source tests/support/test.sh

[[ ${MOONFUSE_CFLAGS-} == *address* ]] || ulimit -v 2000000 # AddressSanitizer reserves terabytes
export OMP_NUM_THREADS=1 MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"

repeated() { head -c "$2" /dev/zero | tr '\0' "$1"; }

refuses_corpus() { expect_failure 1 "$1" moonfuse train "${2:-acnn}" --train corpus --out m; }

# refuses_script PART BODY [VERB]
refuses_script() {
  printf 'local mf = require "moonfuse"\nlocal x = mf.input("x", { 2 })\n%s\nreturn mf.model { outputs = { y = x } }' "$2" >graph.lua
  expect_failure 1 "$1" moonfuse "${3:-explain}" graph.lua
}

test_long_lines() {
  repeated a 2000000 >corpus
  refuses_corpus "corpus:1: "
  repeated a 300000000 | gzip -1 >corpus
  refuses_corpus "256 MiB"
}

test_deep_json() {
  local depth graph
  for depth in 200 100000; do
    echo "{\"text\": $(repeated '[' $depth)$(repeated ']' $depth)}" >corpus
    for graph in acnn context_aware gp_gnn; do refuses_corpus "corpus:1: " $graph; done
  done
}

test_large_graphs() {
  refuses_script "200000" 'for _ = 1, 1e9 do x = x:tanh() end'
}

test_large_tensors() {
  refuses_script "2^40 at most" 'x = mf.parameter("w", { 1 << 30, 1 << 30 })'
  refuses_script "memory" 'x = mf.parameter("w", { 1 << 20, 1 << 19 }):sum()' bench
  printf '\x50\0\0\0\0\0\0\0%-80s' '{"x":{"dtype":"F32","shape":[99999,99999],"data_offsets":[0,39999200004]}}' >corpus
  refuses_corpus 'corpus: ' mlp
}

test_endless_scripts() {
  refuses_script "never end" 'while true do end'
  refuses_script "512 MiB" 'local all = {} for i = 1, 1e9 do all[i] = ("x"):rep(1e6) .. i end'
}

run_tests "$@"
