#!/usr/bin/env bash
# The model folders that releases wrote still answer as they did, and reading one does not change it.
source tests/support/test.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0"
formats=("$root"/tests/stored/format-*)
flags=(--threads 1 ${MOONFUSE_TEST_ISA:+--isa "$MOONFUSE_TEST_ISA"})

# expect_answers EXPECTED FOUND [TOLERANCE]: tasks round their scores to four places.
expect_answers() { awk -v tolerance="${3:-2e-4}" -f "$root/tests/stored/answers.awk" "$1" "$2" >&2; }

# Format 1's release did not print where the entities are.
without_spans() { sed -E 's/, "(head|tail)_(span": \[[0-9, ]*\]|type": "[^"]*")//g'; }

# answers_as_recorded FORMAT ANSWERS INPUT [TOLERANCE]: of the model in m.
answers_as_recorded() {
  moonfuse predict m "$1/inputs/$3" "${flags[@]}" | without_spans >predicted
  expect_answers "$1/answers/$2.jsonl" predicted "${4-}"
  moonfuse eval m "$1/inputs/$3" --json "${flags[@]}" >scores
  grep -o '"score": [^,}]*' scores | sed -n 1p >score
  expect_answers "$1/answers/$2.score" score "${4-}"
}

# take_model FORMAT NAME: a fault must not reach the stored folder itself.
take_model() { rm -rf m && cp -r "$1/models/$2" m; }

# still_answers FORMAT NAME INPUT
still_answers() {
  take_model "$1" "$2"
  answers_as_recorded "$@"
  diff -r "$1/models/$2" m
}

for format in "${formats[@]}"; do
  while read -r name input; do
    eval "test_${name}_of_format_${format##*-}_answers_as_it_did() { still_answers ${format@Q} $name $input; }"
  done <"$format/models.txt"
done

# A graph that no release has had yet must be among those that the next will store.
test_every_shipped_graph_is_stored() {
  local graph
  for graph in "$root"/graphs/*.lua; do
    compgen -G "$root/tests/stored/format-*/models/*/graph/${graph##*/}" >/dev/null ||
      grep -q "^store_on_[a-z_]* $(basename "$graph" .lua) " "$root/tests/stored/make.sh" || fail "no stored model has $graph"
  done
}

test_an_export_answers_as_its_folder_did() {
  local format
  for format in "${formats[@]}"; do
    take_model "$format" masks
    moonfuse export m --out "served-${format##*-}" "${flags[@]}"
    make -s -C "served-${format##*-}" CFLAGS="$MOONFUSE_CFLAGS" call-json
    "served-${format##*-}/call-json" "served-${format##*-}" <"$format/inputs/sentences.txt" | without_spans >predicted
    expect_answers "$format/answers/masks.jsonl" predicted
    diff -r "$format/models/masks" m
  done
}

# This script's mask is of floats, which only edition 1 takes.
test_a_new_model_from_an_old_folder_has_todays_meanings() {
  take_model "${formats[0]}" masks
  expect_failure 1 "mask:ne(0)" moonfuse train m --train "${formats[0]}/inputs/sentences.txt" --out new "${flags[@]}"
}

# Training magnifies the differences between instruction sets.
test_training_resumes_as_it_did() {
  local format run
  for format in "${formats[@]}"; do
    take_model "$format" acnn
    ln -sfn "$format/inputs" inputs
    read -ra run <"$format/resume.txt"
    moonfuse train "$format/models/acnn/graph/acnn.lua" --out m --resume "${run[@]}" "${flags[@]}"
    answers_as_recorded "$format" acnn-resumed sentences.txt 2e-3
  done
}

test_the_comparison_sees_each_kind_of_difference() {
  local changed
  echo '{"relation": "A", "score": 0.5, "count": 16777217}' >expected
  sed 's/0.5/0.5001/' expected >found
  expect_answers expected found
  for changed in s/A/B/ s/0.5/0.501/ s/0.5/-0.5/ s/0.5/null/ s/16777217/16777216/ 's/$/0/' p d; do
    sed "$changed" expected >found
    expect_failure 1 expected expect_answers expected found
  done
}

run_tests "$@"
