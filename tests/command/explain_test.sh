#!/usr/bin/env bash
# What `explain` reports and draws. No time is judged by its size.
source tests/support/test.sh

cat >"$scratch/two.lua" <<'END'
local mf = require "moonfuse"
local x = mf.input('say "x"', { mf.count "batch", 4 })
local hidden = x:matmul(mf.parameter("w", { 4, 4 })):tanh()
return mf.model { outputs = { y = hidden:sum(1) } }
END

test_the_report_ties_each_kernel_to_its_lines() {
  local report
  report=$(moonfuse explain "$scratch/two.lua")
  expect_contains "$report" "Run once, at load" "1  pack_w_panels: packing, 4 x 4" \
    "2  matmul_hidden_product: product, 1 of 32 x 4 x 4, by tiles" "two.lua:3  local hidden =" \
    "3  compute_y: map" "2 kernels"
  [[ $report != *" us"* ]]
}

test_a_kernel_is_named_for_what_it_computes() {
  local report
  cat >inline.lua <<'END'
local mf, nn = require "moonfuse", require "moonfuse.nn"
local batch = mf.count "batch"
local logits = nn.linear("classify", 10)(mf.input("x", { batch, 64 }))
return mf.model { loss = nn.cross_entropy(logits, mf.indices("label", { batch })), optimizer = mf.adam {} }
END
  report=$(moonfuse explain inline.lua --target cuda)
  expect_contains "$report" "compute_logarithm: row" "update_2_parameters: row"
}

test_unnamed_values_are_called_after_their_layers_and_the_optimizers_goals() {
  cat >layers.lua <<'END'
local mf, nn = require "moonfuse", require "moonfuse.nn"
local first, second = nn.linear("encoder.layer.0.first.dense", 300), nn.linear("encoder.layer.0.second.dense", 300)
return mf.model {
  loss = second(first(mf.input("x", { mf.count "batch", 300 }))):relu():mean(),
  optimizer = mf.adam { clip_norm = 1 },
}
END
  local report
  report=$(moonfuse explain layers.lua)
  expect_contains "$report" "matmul_first_dense:" "matmul_d_second_dense_input:" "matmul_d_first_dense_weight:" \
    "compute_first_dense_weight_squared_norm:" "compute_clip_scale:" "update_second_dense_bias:"
}

test_a_cell_of_ones_own_is_hoisted_and_fused() {
  local report
  report=$(moonfuse explain "$root/tests/graphs/own_cell.lua")
  expect_contains "$report" "hoist a product out of a scan, at" "product, 1 of 54 x 12 x 20" "product, 1 of 20 x 54 x 20" \
    "scan, 6 sequences of 9 steps, each with 2 products" "scan, 6 sequences of 9 steps backward, each with 2 products"
  expect_equal "$(grep -c ': scan, ' <<<"$report")" 2
  expect_contains "$(moonfuse check "$root/tests/graphs/own_cell.lua")" "agrees with the interpreter"
}

test_a_recurrence_is_not_unrolled() {
  local length
  for length in 7 500; do
    sed "s/LENGTH/$length/" >"lstm$length.lua" <<'END'
local mf, nn = require "moonfuse", require "moonfuse.nn"
return mf.model { loss = nn.lstm("rnn", 8)(mf.input("x", { mf.count("batch", 2), LENGTH, 4 })):sum() }
END
    moonfuse gen "lstm$length.lua" --out "$length"
  done
  expect_equal "$(grep -c 'for (' 500/lstm500_train.c)" "$(grep -c 'for (' 7/lstm7_train.c)"
}

# explain_of EXPRESSION, in which x is [batch, length, 8] and picks is [batch, length]
explain_of() {
  cat >"$scratch/one.lua" <<END
local mf, nn = require "moonfuse", require "moonfuse.nn"
local batch = mf.count "batch"
local length = mf.ragged("length", batch, 100)
local x = nn.linear("first", 8)(mf.input("x", { batch, length, 8 }))
local picks = mf.indices("picks", { batch, length })
return mf.model { loss = ($1):square():mean() }
END
  moonfuse explain "$scratch/one.lua" "${@:2}" 2>&1
}

test_attention_stores_no_scores() {
  local expression='nn.attention(x, x:sin(), x, { causal = true, dropout = 0.1, scale = mf.parameter("scale", {}) })'
  expect_equal "$(explain_of "$expression" | grep -c ': attention, ')" 3
  expect_lacks "[batch, length, length]" explain_of "$expression" --dump-after memory
  expect_contains "$(explain_of 'x:matmul(x:transpose()):softmax(-1):matmul(x)' --dump-after memory)" "[batch, length, length]"
}

test_a_linear_map_moves_before_a_gather_only_if_rows_repeat() {
  local rewrite="apply a linear map before rows are repeated"
  expect_contains "$(explain_of 'nn.linear("map", 50)(mf.concat({ nn.embedding("few", 5, 200)(picks), x }, -1))')" "$rewrite"
  expect_lacks "$rewrite" explain_of 'nn.linear("map", 50)(nn.embedding("many", 50000, 200)(picks))'
}

test_tables_are_multiplied_first_only_if_their_rows_make_few_pairs() {
  local rewrite="multiply two tables before their rows are paired"
  local dot='mf.einsum("bti,bti->bt", nn.embedding("a", ROWS, 64)(picks), nn.embedding("b", ROWS, 64)(picks))'
  expect_contains "$(explain_of "${dot//ROWS/9}")" "$rewrite" "product, 1 of 9 x 64 x 9"
  expect_contains "$(moonfuse check "$scratch/one.lua")" "agrees with the interpreter"
  expect_lacks "$rewrite" explain_of "${dot//ROWS/900}"
}

test_the_gradient_of_pooling_visits_only_the_winners() {
  local rewrite="multiply only the winners of a max" report
  local pieces='y:masked_fill(picks:eq(0):unsqueeze(-1), -9):max(length) * y:min(length)'
  # An empty example has no winner.
  expect_lacks "$rewrite" explain_of "(function(y) return $pieces end)(nn.conv1d('conv', 19, 3)(x):tanh())"
  sed -i 's/batch, 100)/batch, 100, { nonempty = true })/' "$scratch/one.lua"
  report=$(moonfuse explain "$scratch/one.lua")
  expect_contains "$report" "$rewrite" "sum only the winners of a max"
  expect_equal "$(grep -c ': product, .* x 19' <<<"$report")" 1
  expect_contains "$(moonfuse check "$scratch/one.lua")" "agrees with the interpreter"
}

test_a_rewrite_tells_its_flops_before_and_after() {
  # 3,200 rows, or 5, times 200 x 50 multiply-adds.
  expect_contains "$(explain_of 'nn.linear("map", 50)(nn.embedding("few", 5, 200)(picks))')" \
    "one.lua:6; 64 MFLOP before, 100 kFLOP after" "the whole program: "
}

test_rows_are_picked_first_only_if_no_others_are_needed() {
  local rewrite="pick rows before computing them"
  local body='(function(y) return PICKS end)(nn.layer_norm("norm")(nn.dropout(nn.linear("map", 5)(x):gelu(), 0.3)))'
  local some='y:gather(length, mf.indices("some", { batch, mf.ragged("few", batch, 9) }))'
  local one='y:gather(length, mf.indices("one", { batch })):unsqueeze(1)'
  expect_contains "$(explain_of "${body/PICKS/$some * $one}")" "$rewrite" "product, 1 of 288 x 8 x 5" "product, 1 of 32 x 8 x 5"
  expect_lacks "3200 x 8 x 5" moonfuse explain "$scratch/one.lua"
  expect_contains "$(moonfuse check "$scratch/one.lua")" "agrees with the interpreter"
  expect_lacks "$rewrite" explain_of "${body/PICKS/$some + y:mean(length, true)}"
  expect_contains "$(explain_of "${body/PICKS/${some/y/y:softmax(-1)}}")" "$rewrite"
  expect_lacks "$rewrite" explain_of "${body/PICKS/y:sum(length):select(0, 0)}"
  expect_lacks "$rewrite" explain_of "${body/PICKS/y:gather(length, picks)}"
  expect_lacks "$rewrite" explain_of "${body/PICKS/${some/y/y:softmax(length)}}"
}

test_the_drawing_joins_kernels_by_their_buffers() {
  expect_equal "$(moonfuse explain "$scratch/two.lua" --dot)" 'digraph "two" {
  buffer0 [label="say_x"];
  buffer1 [label="w"];
  buffer4 [label="y"];
  kernel0 [shape=box, style=solid, label="1 pack_w_panels\nlines 3"];
  buffer1 -> kernel0;
  kernel1 [shape=box, style=filled, label="2 matmul_hidden_product\nlines 3"];
  buffer0 -> kernel1;
  kernel0 -> kernel1 [label="w_panels"];
  kernel2 [shape=box, style=solid, label="3 compute_y\nlines 3 4"];
  kernel1 -> kernel2 [label="hidden_product"];
  kernel2 -> buffer4 [constraint=true];
}'
}

test_the_profile_times_every_kernel() {
  local report
  report=$(moonfuse explain "$scratch/two.lua" --profile --threads 1)
  expect_equal "$(grep -cE '^ +[23]  (matmul|compute)_.*; [0-9]+\.[0-9] us, [0-9.]+ [kMGT]?FLOP/s, [0-9]+% of peak (FLOPs|bandwidth)$' <<<"$report")" 2
  [[ $report =~ 2\ kernels:.*,\ in\ [0-9.]+\ ms ]]
  expect_contains "$report" "measured peaks: "
}

test_the_profile_counts_the_batch_that_it_timed() {
  expect_contains "$(moonfuse explain "$scratch/two.lua")" "by tiles; 1.02 kFLOP"
  expect_contains "$(moonfuse explain "$scratch/two.lua" --profile --batch 1000)" "by tiles; 32 kFLOP"
}

# From the left, 2 x (3 x 100^3 + 100^2 x 2). From the right, each of the four products takes 2 x 100^2 x 2.
test_a_contraction_that_is_ordered_in_several_steps_counts_once() {
  cat >chain.lua <<'END'
local mf = require "moonfuse"
local function square(name) return mf.input(name, { 100, 100 }) end
local y = mf.einsum("ai,ij,jk,kl,lc->ac", square "a", square "b", square "c", square "d", mf.input("e", { 100, 2 }))
return mf.model { outputs = { y = y } }
END
  expect_contains "$(moonfuse explain chain.lua)" "chain.lua:3; 6.04 MFLOP before, 160 kFLOP after"
}

test_separate_products_are_reordered_unless_that_saves_nothing() {
  local report script=$root/tests/graphs/chains.lua rewrite="order a contraction by cost, at"
  report=$(moonfuse explain "$script" --program infer)
  expect_equal "$(grep "$rewrite" <<<"$report" | grep -o 'lua:[0-9]*' | sort | xargs)" "lua:17 lua:18 lua:19 lua:20"
  expect_contains "$(moonfuse check "$script")" "agrees with the interpreter"
}

run_tests "$@"
