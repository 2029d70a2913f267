#!/usr/bin/env bash
# The graphs of bench/zoo, which are too large to run in a test, still give plans.
source tests/support/test.sh

# plans GRAPH FLAG...
plans() {
  local target
  for target in cpu cuda; do
    expect_contains "$(moonfuse explain "$@" --target $target)" 'The "train" program' "matmul"
  done
}

test_every_graph_gives_a_plan_on_both_targets() {
  local graph
  for graph in "$root"/bench/zoo/*.lua; do plans "$graph"; done
}

test_so_does_every_kind_that_an_option_chooses() {
  cd "$root/bench/zoo"
  plans gnn.lua -D kind=gat
  plans llama.lua -D expand=true
  plans long_attention.lua -D kind=causal
  plans long_attention.lua -D kind=window
  plans resnet.lua -D pool=true -D blocks=2
}

run_tests "$@"
