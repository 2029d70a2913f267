#!/usr/bin/env bash
# The passes that only huge tensors set off agree with the interpreter. These graphs plan for a huge batch, and `check`
# runs a small one.
source tests/support/test.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0 -Wall -Wextra -Werror"
target=(--target "${MOONFUSE_TEST_TARGET:-cpu}" ${MOONFUSE_TEST_ISA:+--isa "$MOONFUSE_TEST_ISA"})

# write_graph: standard input gives a loss of x[batch, tokens, 6] and labels[batch, tokens].
write_graph() {
  cat >huge.lua <<END
local mf, nn = require "moonfuse", require "moonfuse.nn"
local batch = mf.count("batch", 100000)
local tokens = mf.ragged("tokens", batch, 40)
local x, labels = nn.linear("in", 6)(mf.input("x", { batch, tokens, 3 })), mf.indices("labels", { batch, tokens })
local function loss() $(cat) end
return mf.model { loss = loss(), optimizer = mf.sgd { rate = 0.1 } }
END
}

# check_cut COUNT: that many softmaxes are taken in pieces.
check_cut() {
  expect_equal "$(moonfuse explain huge.lua "${target[@]}" | grep -c 'in pieces')" "$1"
  moonfuse check huge.lua "${target[@]}" >report || fail "$(tail -n 20 report)"
}

test_a_loss_takes_capped_and_weighted_logits_in_pieces() {
  write_graph <<'END'
local logits = (nn.linear("head", 1600)(x) / 3):tanh() * 30
local settings = { ignore_index = 2, weight = mf.parameter("weight", { 1600 }, 2):freeze() }
return nn.cross_entropy(logits, labels, settings)
END
  check_cut 1
}

test_a_piece_may_be_all_masked_and_the_weight_transposed() {
  write_graph <<'END'
local logits = x:matmul(mf.parameter("head", { 6, 1100 })) * mf.input("scale", { batch, tokens, 1 })
return logits:masked_fill(mf.iota(1100):lt(700), -math.huge):logsumexp(-1):square():mean()
END
  check_cut 1
}

test_smoothed_labels_and_the_highest_logit_come_from_the_pieces() {
  write_graph <<'END'
local logits = nn.linear("head", 1600)(x)
local each = nn.cross_entropy(logits, labels, { label_smoothing = 0.2, reduction = "none" })
return (each * logits:argmax(-1)):mean()
END
  check_cut 1
}

test_a_head_may_be_a_sum_of_products_and_a_model_may_have_two() {
  write_graph <<'END'
local adapted = nn.linear("head", 1100)(x) + 2 * nn.linear("b", 1100)(nn.linear("a", 2)(x))
return nn.cross_entropy(adapted, labels) + nn.cross_entropy(nn.linear("other", 1200)(x), labels)
END
  check_cut 2
}

# Every label is all but sure, so a logit that was rounded twice in two ways would outweigh the loss.
test_a_labels_logit_is_the_one_in_its_softmax() {
  write_graph <<'END'
local rows = mf.parameter("rows", { 1024, 128 }, mf.normal(0, 2))
return nn.cross_entropy(rows:gather(0, labels):matmul(rows:transpose()), labels, { reduction = "none" }):abs():sum()
END
  local timing
  timing=$(moonfuse bench huge.lua --batch 1 --fused-only --json --precision bf16 "${target[@]}")
  expect_contains "$timing" '"loss": 0.0}'
}

test_logits_that_are_read_whole_are_left_whole() {
  write_graph <<'END'
local logits = nn.linear("head", 1100)(x)
return nn.cross_entropy(logits, labels) + logits:square():sum(1):mean()
END
  check_cut 0
}

test_a_label_past_the_pieces_is_still_a_fault() {
  write_graph <<<'return nn.cross_entropy(nn.linear("head", 1100)(x), labels * 0 + 1100)'
  expect_failure 1 "out of range" moonfuse bench huge.lua --batch 2 --fused-only "${target[@]}"
}

test_activations_that_are_computed_again_keep_their_dropout() {
  write_graph <<'END'
for n = 1, 3 do
  local inner = nn.dropout(nn.linear("up" .. n, 20)(nn.layer_norm("norm" .. n)(x)):gelu(), 0.3)
  x = x + nn.linear("down" .. n, 6)(inner * nn.linear("gate" .. n, 20)(x):silu())
end
return x:square():mean()
END
  moonfuse explain huge.lua --dump-after all >report 2>passes
  expect_contains "$(cat passes)" recalled
  moonfuse check huge.lua "${target[@]}" >report || fail "$(tail -n 20 report)"
}

run_tests "$@"
