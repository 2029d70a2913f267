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
  train resnet images -D filters=2 -D classes=2 --batch 8 --epochs 4
  expect_at_least "$(scores others)" accuracy 95
}

test_the_gcn_finds_communities_that_features_alone_do_not_show() {
  train gcn "$communities" -D classes=3 --epochs 40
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

run_tests "$@"
