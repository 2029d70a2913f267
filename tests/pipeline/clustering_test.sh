#!/usr/bin/env bash
# The graphs that cluster, and DCRE through all its stages. MOONFUSE_TEST_TARGET=cuda runs them on the GPU.
source tests/support/test.sh
source tests/pipeline/points.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0"
flags=(--threads 1 --target "${MOONFUSE_TEST_TARGET:-cpu}")
points=$scratch/points.safetensors
matrix "$points" embeddings "0 0" "0 2" "2 0" "2 2" "100 0" "100 2" "50 90" "52 90"

# groups MODEL FILE: the rows' clusters, renamed in the order that they appear.
groups() {
  moonfuse predict "$1" "$2" "${flags[@]}" | grep -o '"cluster": [0-9]*' | awk '{ if (!($2 in name)) name[$2] = n++; printf "%d", name[$2] }'
}

test_kmeans_finds_separate_groups_in_a_matrix_of_any_name() {
  expect_equal "$(moonfuse train kmeans --train "$points" --out m -D clusters=3 "${flags[@]}")" \
    'm: 3 clusters, at a mean squared distance of 1.5'
  matrix others.safetensors more "99 9" "1 1" "101 0"
  expect_equal "$(groups m "$points") $(groups m others.safetensors)" '00001122 010'
}

test_an_empty_cluster_is_reseeded() {
  sed 's/^      local inertia = .*/run.model:set { placed = 3, centres = { { 1, 1 }, { 900, 900 }, { -900, 900 } } }\
      local inertia = run.model:fit(run.data, { epochs = 6 })/' "$root/graphs/kmeans.lua" >stranded.lua
  expect_contains "$(moonfuse train stranded.lua --train "$points" --out m -D clusters=3 "${flags[@]}")" 'distance of 1.5'
}

test_dec_works_by_itself() {
  moonfuse train dec --train "$points" --out m -D clusters=3 "${flags[@]}"
  expect_equal "$(groups m "$points")" 00001122
}

test_more_clusters_than_vectors_are_refused() {
  expect_failure 1 'more clusters (9) than vectors (8)' moonfuse train dec --train "$points" --out m -D clusters=9 "${flags[@]}"
  [[ ! -e m/weights.safetensors ]]
}

# Each pair has three sentences. In the first four pairs of each relation, the third is about the other relation.
corpus() {
  local pair verb other
  for pair in {1..30}; do
    for verb in "born studied" "studied born"; do
      read -r verb other <<<"$verb"
      ((pair <= 4)) || other=$verb
      printf "p$pair$verb\tq$pair\tp$pair\tq$pair\t$verb\tp$pair %s %s q$pair . ###END###\n" "$verb" in "$verb" at "$other" near
    done
  done
}

expect_same_answers() {
  expect_equal "$(moonfuse predict "$1" data.tsv "${flags[@]}")" "$(moonfuse predict "$2" data.tsv "${flags[@]}")"
}

test_dcre_gives_noisy_sentences_their_true_labels() {
  corpus >data.tsv
  local small=(--train data.tsv --dev data.tsv --batch 1 -D filters=16 -D word=16 -D rate=0.01 "${flags[@]}")
  moonfuse train pcnn_att "${small[@]}" --out encoder --epochs 1
  moonfuse train dcre "${small[@]}" --out m --epochs 1
  expect_same_answers encoder m/stages/encoder
  expect_equal "$(grep -c 'near' m/relabelled.jsonl) $(wc -l <m/relabelled.jsonl)" '8 8'
  expect_equal "$(grep -cE '(born|studied) near.*"new_label": "\1"' m/relabelled.jsonl)" 8
  expect_at_least "$(moonfuse eval m data.tsv --json "${flags[@]}")" score 90

  moonfuse train dcre --train data.tsv --dev data.tsv --batch 1 "${flags[@]}" --out again --epochs 1 --encoder encoder
  [[ ! -e again/stages ]]
  cmp m/relabelled.jsonl again/relabelled.jsonl
  expect_same_answers m again
}

# Each run lives a little longer than the last, until one ends by itself.
test_dcre_resumes_in_any_stage_to_the_same_bits() {
  corpus >data.tsv
  local run=(train dcre --train data.tsv --dev data.tsv --batch 1 -D filters=16 -D word=16 -D rate=0.01 "${flags[@]}" --epochs 3)
  moonfuse "${run[@]}" --out whole
  local milliseconds=20
  until timeout -s KILL "${milliseconds}e-3" "$MOONFUSE" "${run[@]}" --out m --resume; do
    (($? == 137))
    milliseconds=$((milliseconds * 5 / 4))
  done
  diff -r -x metrics.jsonl -x report.html whole m
}

test_a_run_in_a_copy_removes_what_a_killed_one_left() {
  corpus >data.tsv
  local again run=(train dcre --train data.tsv --dev data.tsv --out m -D filters=16 -D word=16 --epochs 1 "${flags[@]}")
  moonfuse "${run[@]}"
  for again in --resume --overwrite; do
    touch m/{metrics.jsonl,graph/dcre.lua}.moonfuse-7-2.partial
    moonfuse "${run[@]}" $again
    expect_empty "$(find m -name '*.partial')"
  done
}

test_wrong_flags_are_refused_before_training() {
  corpus >data.tsv
  expect_failure 1 'one for each of the 2 relations' moonfuse train dcre --train data.tsv --out m -D clusters=500
  expect_failure 2 'for a graph with a stage of that name' moonfuse train pcnn_att --train data.tsv --out m --encoder none
  expect_failure 1 'cannot read none' moonfuse train dcre --train data.tsv --out m --encoder none
}

run_tests "$@"
