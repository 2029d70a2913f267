#!/usr/bin/env bash
# A run that goes on from another, or from generated code, never changes without saying so.
source tests/support/test.sh
source tests/task/tiny.sh

option() { sed -n "s/^ *\"$2\": \"\(.*\)\",\?$/\1/p" "$1/model.json"; }

test_init_passes_on_the_options_that_are_not_given() {
  train --out first -D word=6 -D rate=0.25 --epochs 1
  expect_contains "$(train --out second --init first --epochs 1 2>&1)" "first passes on -D rate=0.25 -D word=6"
  train --out third --init first/weights.safetensors -D rate=0.5 --epochs 1
  expect_equal "$(option second word) $(option second rate) $(option third word) $(option third rate)" "6 0.25 6 0.5"
}

test_a_new_recipe_wins_over_what_init_passes_on() {
  sed 's/break_at = 0 }/break_at = 0, note = "", recipe = { slow = { rate = 0.125 }, fast = { rate = 0.5 } } }/' "$graph" >tiny.lua
  graph=tiny.lua
  train --out first -D recipe=slow -D note=kept --epochs 1
  train --out same --init first --epochs 1
  train --out other --init first -D recipe=fast --epochs 1
  expect_equal "$(option same rate) $(option same recipe) $(option other rate) $(option other note)" "0.125 slow 0.5 kept"
}

test_the_task_sees_what_init_passes_on() {
  sed 's/break_at = 0 }/break_at = 0, reach = 61 }/; s/sentence" {}/sentence" { max_distance = option.reach }/' "$graph" >tiny.lua
  graph=tiny.lua
  train --out first -D reach=1 --epochs 1
  train --out implied --init first --epochs 1
  train --out given --init first -D reach=1 --epochs 1
  cmp implied/weights.safetensors given/weights.safetensors
}

test_init_names_the_weights_that_it_leaves_behind() {
  train --out first --epochs 1
  sed 's/^return mf.model/loss = loss + mf.parameter("spare", { 1 }, 0):sum()\n&/' "$graph" >tiny.lua
  graph=tiny.lua train --out larger --epochs 1
  expect_contains "$(train --out m --init larger --epochs 1 2>&1)" 'has "spare", which the graph does not use'
}

test_import_passes_on_the_options_of_its_weights() {
  printf '%s\n' 'local mf = require "moonfuse"' 'local option = mf.options { scale = 1.0 }' \
    'local y = mf.parameter("w", { 1 }, 1) * option.scale' \
    'return mf.model { outputs = { y = y }, loss = y:sum() }' >scaled.lua
  printf '\x60\0\0\0\0\0\0\0%-96s\0\0\0\0' '{"__metadata__":{"option.scale":"2.5"},"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}' >w
  moonfuse import scaled.lua --weights w --out m
  expect_equal "$(option m scale)" 2.5
}

test_an_exported_library_refuses_the_weights_of_other_code() {
  train --out first --epochs 1
  moonfuse export first --out e
  make -s -j2 -C e CFLAGS="$MOONFUSE_CFLAGS" tensors
  sed 's/:mean(tokens)/:max(tokens)/' "$graph" >tiny.lua
  graph=tiny.lua train --out second --epochs 1
  moonfuse export second --out e
  expect_failure 1 "run make" e/call-tensors e
  touch e/moonfuse/runtime/include/moonfuse/program.h
  expect_contains "$(make -n -C e tensors)" moonfuse/runtime/core/batch.c
}

test_resume_refuses_another_precision_start_or_length() {
  echo 'on 1 2 3 4 5 6 7 8' >vectors.txt
  echo 'on 8 7 6 5 4 3 2 1' >others.txt
  train --out m --vectors vectors.txt --epochs 9
  cp -r m before
  expect_failure 1 'precision was "f32", and is now "bf16"' train --out m --resume --vectors vectors.txt --precision bf16
  expect_failure 1 '--vectors gives other values' train --out m --resume --vectors others.txt --epochs 9
  expect_failure 1 '--vectors was given, and is now left out' train --out m --resume --epochs 9
  expect_failure 1 '--init was not given before' train --out m --resume --vectors vectors.txt --init before --epochs 9
  expect_failure 1 '--epochs was 9' train --out m --resume --vectors vectors.txt
  diff -r before m
  expect_contains "$(train --out m --resume --vectors vectors.txt --epochs 10 2>&1)" "was to last 9 epochs, and now lasts 10"
}

test_a_pipeline_that_fails_on_resuming_keeps_its_model() {
  sed 's/^  epochs = 8,/  pipeline = { files = { "log" }, train = function(run)\
    local _, epoch = run.model:train(run.model:pack(run.records))\
    run.write("log", "best " .. epoch)\
    assert(epoch == 1, "a later stage fails")\
  end },/' "$graph" >tiny.lua
  graph=tiny.lua
  train --out m --dev "$data" --epochs 1
  cp -r m before
  expect_failure 1 "a later stage fails" train --out m --dev "$data" --resume --epochs 8
  diff -r -x unfinished before m
  expect_equal "$(wc -l <m/unfinished/metrics.jsonl)" 8
}

test_generated_code_trains_only_what_it_came_from_and_scores_what_it_trained() {
  moonfuse gen "$graph" --train "$data" --dev "$data" --out code
  make -C code libtiny.so
  train --dev "$data" --library code/libtiny.so --out m
  cmp m/weights.safetensors "$model/weights.safetensors"
  expect_failure 1 'code/libtiny.so does not fit' train --dev "$data" --library code/libtiny.so --out n -D word=9
  expect_failure 1 'rate was "0.05", and is now "0.5"' train --dev "$data" --library code/libtiny.so --out n -D rate=0.5
  expect_failure 1 'library was true' train --dev "$data" --out m --resume

  sed 's/outputs = { logits = logits }/outputs = { logits = -logits }/' "$graph" >tiny.lua
  moonfuse gen tiny.lua --train "$data" --dev "$data" --out other
  cp other/tiny_infer.c code
  make -C code libtiny.so
  train --dev "$data" --library code/libtiny.so --out edited
  expect_failure 1 'trained by edited code' moonfuse eval edited "$data"
  expect_failure 1 'trained by edited code' moonfuse export edited --out served
  expect_equal "$(figure "$(moonfuse eval edited "$data" --json --library code/libtiny.so)" score)" \
    "$(figure "$(grep '"best": true' edited/metrics.jsonl | tail -1)" score)"
}

run_tests "$@"
