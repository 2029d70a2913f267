#!/usr/bin/env bash
# The shipped graphs for images and for nodes.
source tests/support/test.sh
source tests/tensors/files.sh

communities=$scratch/communities
outputs_of tests/tensors/communities.lua "$communities"

test_both_agree_with_the_interpreter() {
  moonfuse check gcn "${flags[@]}"
  moonfuse check resnet -D recipe=small "${flags[@]}"
}

test_the_resnet_tells_stripes_apart() {
  outputs_of "$root/tests/tensors/stripes.lua" images
  outputs_of "$root/tests/tensors/stripes.lua" others --seed 1
  train resnet images -D filters=2 --batch 8 --epochs 4
  expect_at_least "$(scores others)" accuracy 95
}

test_the_gcn_finds_communities_that_features_alone_do_not_show() {
  train gcn "$communities" --epochs 40
  local found
  found=$(scores "$communities")
  expect_at_least "$found" accuracy 90
  expect_contains "$found" '"split": "test"'
  expect_near "$(scores "$communities" --split dev)" accuracy "$(figure "$(grep '"best": true' m/metrics.jsonl | tail -n 1)" accuracy)"
  expect_contains "$(moonfuse predict m "$communities" "${flags[@]}" | tail -n 1)" '{"id": 239, "class": '

  outputs_of "$root/tests/tensors/communities.lua" apart -D degree=0
  train gcn apart -D classes=3 --epochs 40
  (($(figure "$(scores apart)" accuracy | cut -d . -f 1) < 75)) || fail "the features alone are enough"
}

test_the_gcn_resumes_and_never_reads_test_labels() {
  train gcn "$communities" -D classes=3 --epochs 4
  outputs_of "$root/tests/tensors/communities.lua" scrambled -D scrambles=true
  moonfuse train gcn --train scrambled --out n -D classes=3 --epochs 2 "${flags[@]}"
  moonfuse train gcn --train scrambled --out n -D classes=3 --epochs 4 --resume "${flags[@]}"
  cmp {m,n}/checkpoint.safetensors
}

test_the_resnet_refuses_images_in_another_layout() {
  local training=(moonfuse train resnet --out m -D filters=2 "${flags[@]}" --train)
  tensors first 'image = mf.full({ 2, 1, 8, 8 }, 1), label = { 0, 1 }'
  expect_failure 1 "image.permute(0, 2, 3, 1), or if they are last give -D channels=8" "${training[@]}" first
  tensors flat 'image = mf.full({ 2, 8, 8 }, 1), label = { 0, 1 }'
  expect_failure 1 "add the last axis" "${training[@]}" flat
}

# triangle FILE LABELS [FIELDS]: three nodes, one for each split unless the fields give other masks.
triangle() {
  tensors "$1" "x = { { 1.0 }, { 2.0 }, { 3.0 } }, from = { 0, 1, 2 }, to = { 1, 2, 0 }, label = { $2 },
    train_mask = { 1, 0, 0 }, val_mask = { 0, 1, 0 }, test_mask = { 0, 0, 1 }, ${3:-}"
}

test_the_gcn_names_the_line_and_the_value_of_a_wrong_label() {
  local training=(moonfuse train gcn --overwrite --out m --epochs 1 "${flags[@]}" --train)
  for labels in "-100, 1, 0" "1, -100, 0"; do
    triangle wrong "$labels"
    expect_failure 1 "-100 is outside [0, 2)" "${training[@]}" wrong
    expect_contains "$message" "gcn.lua:" "nn.cross_entropy"
  done
  triangle right "0, 1, 0"
  triangle beyond "0, 1, 9"
  train gcn right --epochs 1
  expect_failure 1 "9 is outside [0, 2)" scores beyond
  expect_failure 2 "-D classes=3 is too small: without -D, the data sets it to 10" "${training[@]}" beyond -D classes=3
}

test_the_gcn_refuses_masks_that_leak_or_choose_nothing() {
  local training=(moonfuse train gcn --overwrite --out m --epochs 1 "${flags[@]}" --train data)
  triangle data "0, 1, 0" "train_mask = { 0, 0, 0 }"
  expect_failure 1 '"train_mask" is false everywhere' "${training[@]}"
  triangle data "-1, 1, 0"
  expect_failure 1 "nothing is learned" moonfuse train gcn --train data --out n "${flags[@]}"
  triangle data "0, 1, 0" "val_mask = { 1, 1, 0 }"
  expect_failure 1 '"train_mask" and "val_mask" overlap' "${training[@]}"
  triangle data "0, 1, 0" "train_mask = { 0 }"
  expect_failure 1 '"train_mask"' "${training[@]}"
  expect_contains "$message" 'along "nodes"'
  triangle data "0, 1, 0" "test_mask = { 0, 1, 1 }"
  "${training[@]}"
  expect_contains "$(scores data 2>&1)" '"test_mask" overlaps "val_mask"'
}

run_tests "$@"
