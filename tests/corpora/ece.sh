#!/usr/bin/env bash
# Checks on the ECE corpus, which is not in the repository.
# usage: tests/corpora/ece.sh FOLDER [test_BEHAVIOUR...], where FOLDER holds ece.tar.xz
source tests/support/test.sh

tar -xf "${1:?give the folder that holds ece.tar.xz}/ece.tar.xz" -C "$scratch"
corpus=$scratch/ece
printf '\2\0\0\0\0\0\0\0{}' >"$corpus/bert-base-chinese/model.safetensors" # only its tokenizer is needed

moonfuse train tests/corpora/gold_grids.lua --train "$corpus/raw_data.txt" --ids "$corpus/train_ids.txt" \
  --dev-ids "$corpus/dev_ids.txt" --pretrained "$corpus/bert-base-chinese" --out "$scratch/gold" 2>"$scratch/said"

test_gold_grids_decode_to_97() {
  expect_at_least "$(<"$scratch/gold/metrics.jsonl")" score 97
}

test_the_splits_load_whole() {
  expect_contains "$(<"$scratch/said")" '5600 texts; 39 event types, which take 207 tokens' 'a text is cut'
  expect_contains "$(<"$scratch/gold/metrics.jsonl")" '"examples": 700'
}

run_tests "${@:2}"
