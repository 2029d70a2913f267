#!/usr/bin/env bash
# Files that each step takes whole, such as a graph of nodes and edges.
source tests/support/test.sh
source tests/tensors/files.sh

# write_graph FIELDS: of mf.model. A node sums its neighbours' `x`, and `w` stays 1.
write_graph() {
  cat >graph.lua <<END
local mf = require "moonfuse"
local nodes, edges = mf.count "nodes", mf.count "edges"
local from, to = mf.indices("from", { edges }, { into = nodes }), mf.indices("to", { edges }, { into = nodes })
local sent = (mf.input("x", { nodes }) * mf.parameter("w", {}, 1)):gather(0, from)
local sum = sent:scatter_add(0, to, nodes)
return mf.model { loss = sum:mean(), optimizer = mf.sgd { rate = 0 }, epochs = 2, ${1:-outputs = { sum = sum \}} }
END
}
edges='x = { 1.0, 2, 4, 8 }, from = { 0, 1, 2 }, to = { 2, 2, 0 }'
data=$scratch/data
tensors "$data" "$edges"

answers() { moonfuse predict m "$@" "${flags[@]}"; }

test_rows_that_refer_to_each_other_are_taken_whole() {
  write_graph
  train graph.lua "$data"
  expect_contains "$(<log)" "the whole file in each step (4 nodes, 3 edges)" "scores of the training data flatter"
  expect_contains "$(<summary)" "with a training score"
  expect_contains "$(<m/report.html)" "Scored on the training data" "the whole file"
  expect_contains "$(scores "$data")" '"loss": 1.75, "counts": {"nodes": 4, "edges": 3}'
  expect_equal "$(answers "$data" | xargs)" "{id: 0, sum: 4.0} {id: 1, sum: 0.0} {id: 2, sum: 3.0} {id: 3, sum: 0.0}"
}

test_other_graphs_may_be_scored_and_answered() {
  write_graph
  tensors ring 'x = { 1.0, 3 }, from = { 0, 1 }, to = { 1, 0 }'
  tensors apart 'x = { 1.0, 3 }, from = mf.full({ 0 }, 0):int(), to = mf.full({ 0 }, 0):int()'
  train graph.lua "$data" --dev ring
  expect_near "$(tail -n 1 m/metrics.jsonl)" dev_loss 2
  expect_equal "$(answers ring | xargs)" "{id: 0, sum: 3.0} {id: 1, sum: 1.0}"
  expect_equal "$(answers apart | xargs)" "{id: 0, sum: 0.0} {id: 1, sum: 0.0}"
  train graph.lua apart
  expect_near "$(scores apart)" loss 0
}

test_each_count_has_its_own_lines() {
  write_graph 'outputs = { sum = sum:int(), sent = mf.stack({ sent, -sent }, 1), most = sum:max() }'
  train graph.lua "$data"
  expect_equal "$(answers "$data" | sed -n '4,5p;8,$p')" '{"id": 3, "of": "nodes", "sum": 0}
{"id": 0, "of": "edges", "sent": [1.0, -1.0]}
{"most": 4.0}'
}

test_a_matrix_of_adjacency_is_taken_whole() {
  cat >graph.lua <<'END'
local mf = require "moonfuse"
local nodes = mf.count "nodes"
local weighted = mf.input("adjacent", { nodes, nodes }) * mf.parameter("w", {}, 1)
return mf.model { outputs = { weighted = weighted }, loss = weighted:sum(), optimizer = mf.sgd { rate = 0.25 } }
END
  tensors matrix 'adjacent = { { 0, 1, 0 }, { 0, 0, 1 }, { 0, 0, 0 } }'
  train graph.lua matrix --epochs 3
  expect_contains "$(answers matrix)" '{"id": 1, "weighted": [-0.0, -0.0, -0.5]}'
}

test_edges_may_be_one_tensor_of_two_rows() {
  write_graph
  sed -i 's/^local from, to = .*/local ends = mf.indices("ends", { 2, edges }, { into = nodes }); local from, to = ends:select(0, 0), ends:select(0, 1)/' graph.lua
  tensors paired 'x = { 1.0, 2, 4, 8 }, ends = { { 0, 1, 2 }, { 2, 2, 0 } }'
  train graph.lua paired
  expect_near "$(scores paired)" loss 1.75
  tensors beyond 'x = { 1.0, 2 }, ends = { { 0 }, { 2 } }'
  expect_failure 1 "index" scores beyond
}

test_any_file_is_taken_whole_if_the_graph_asks() {
  cat >graph.lua <<'END'
local mf = require "moonfuse"
local x = mf.input("x", { mf.count "batch" }) * mf.parameter("w", {}, 1)
return mf.model { loss = x:mean(), metrics = { range = x:max() - x:min() }, optimizer = mf.sgd { rate = 0 }, batch = "all" }
END
  tensors rows 'x = mf.iota(100)'
  train graph.lua rows --epochs 1
  expect_near "$(scores rows)" range 99
  expect_failure 1 'batch is "all", so each step takes the whole file, and --batch cannot' scores rows --batch 7
}

test_rows_that_refer_only_to_themselves_are_still_examples() {
  write_graph
  tensors loops 'x = { 1.0, 2, 4 }, from = { 0, 1, 2 }, to = { 0, 1, 2 }'
  train graph.lua loops --batch 2
  expect_contains "$(<log)" "training on 2 examples"
}

test_ignored_labels_can_split_it() {
  write_graph 'metrics = { gap = (function(goal) return mf.metric.mean(goal - sum, { mask = goal:ge(0) }) end)(
    mf.input("goal", { nodes })) }'
  tensors parts "$edges, train_goal = { 5, -1, -1, -1 }, val_goal = { -1, 2, 7, -1 }"
  train graph.lua parts
  expect_contains "$(<log)" "scoring its development split" "gap 3 "
  expect_near "$(scores parts --split train)" gap 1
  expect_failure 1 'it has "train_goal", but no "test_goal"; --split' scores parts
}

test_outputs_named_id_and_of_hide_nothing() {
  write_graph 'outputs = { id = sum, of = sent }'
  train graph.lua "$data"
  expect_equal "$(answers "$data" | sed -n '4,5p' | xargs)" "{_id: 3, _of: nodes, id: 0.0} {_id: 0, _of: edges, of: 1.0}"
}

test_masks_that_the_graph_does_not_read_are_refused() {
  write_graph
  tensors parts "$edges, train_mask = { 1, 1, 0, 0 }, test_mask = { 0, 0, 1, 1 }"
  expect_failure 1 'does not read "train_mask", and it cannot choose examples: the file is taken whole' \
    moonfuse train graph.lua --train parts --out m "${flags[@]}"
  train graph.lua "$data"
  expect_failure 1 'does not read "test_mask"' scores parts
  expect_equal "$(answers parts | wc -l)" 4
}

test_wrong_use_names_its_cause() {
  local training=(moonfuse train graph.lua --out m "${flags[@]}" --train)
  write_graph
  expect_failure 1 "refer to each other, so each step takes the whole file, and --batch" "${training[@]}" "$data" --batch 2
  tensors beyond 'x = { 1.0, 2 }, from = { 0, 1, 0 }, to = { 1, 0, 2 }'
  expect_failure 1 'beyond: input "to", row 2: index 2 is outside [0, 2)' "${training[@]}" beyond
  tensors uneven 'x = { 1.0, 2 }, from = { 0, 1, 0 }, to = { 1, 0 }'
  expect_failure 1 'along "edges", but' "${training[@]}" uneven
  sed -i 's/, { into = nodes }//g' graph.lua
  expect_failure 1 "declare its indices with \`into\`" "${training[@]}" "$data"
  write_graph 'batch = 2'
  expect_failure 1 "the \`batch\` of mf.model cannot be obeyed" "${training[@]}" "$data"
  write_graph 'batch = "whole"'
  expect_failure 1 'or "all", not "whole"' "${training[@]}" "$data"
}

test_a_nan_is_no_answer() {
  write_graph 'outputs = { root = (sum - 1):sqrt() }'
  train graph.lua "$data"
  expect_failure 1 'output "root" has a NaN' answers "$data"
  expect_empty "$partial_output"
}

test_a_step_that_fails_is_saved() {
  write_graph
  sed -i 's/sum:mean()/sum:log():mean()/' graph.lua
  expect_failure 1 "moonfuse check m --in" moonfuse train graph.lua --train "$data" --out m "${flags[@]}"
  expect_failure 1 "graph.lua:6: error" moonfuse check m --in m/failed-batch.safetensors
}

run_tests "$@"
