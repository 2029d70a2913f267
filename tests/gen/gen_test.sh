#!/usr/bin/env bash
# `moonfuse gen` and the Makefile that it writes.
source tests/support/test.sh
source tests/gen/words.sh
export CFLAGS="-Wall -Wextra -Werror"

# A copy of a tiny graph, which loads a module.
copy_graph() {
  mkdir -p "$1"
  cp "$root"/tests/gen/project/*.lua "$1"
}

test_make_builds_the_libraries_and_the_benchmark() {
  copy_graph .
  moonfuse gen line.lua
  cd generated/line
  make -j2
  expect_contains "$(nm libline.a)" line_train line_infer line_evaluate
  expect_contains "$(nm -D libline.so)" line_train line_infer
  expect_contains "$(make bench BATCH=4)" fused unfused
  expect_failure 2 "with --train FILE" make train
  echo "return 2" >../../scale.lua
  expect_failure 2 "scale.lua has changed, so this code is stale" make bench
  touch mine.o
  make clean
  expect_equal "$(echo ./*.[oa] ./*.so line_train.c)" "./mine.o ./*.so line_train.c"
}

test_a_graph_without_a_loss_gives_inference_alone() {
  copy_graph .
  moonfuse gen line.lua --out out
  sed -i 's/, loss = .*/ }/' line.lua
  moonfuse gen line.lua --out out
  make -C out
  expect_equal "$(cd out && echo ./*.c)" ./line_infer.c
}

test_make_train_equals_train_whatever_the_names_hold() {
  local odd=$'it\'s $(HOME) #1 "a\\#b",`c`;%'
  mkdir "$odd"
  write_task "$odd/$odd.lua" "$odd/$odd.csv"
  local flags=("$odd/$odd.lua" --train "$odd/$odd.csv" -D "note=$odd" --epochs 2 --batch 8 --seed 5 --threads 1)
  moonfuse train "${flags[@]}" --out plain
  moonfuse gen "${flags[@]}" --out "$odd/out"
  make -C "$odd/out" -j2 train
  cmp plain/weights.safetensors "$odd/out/model/weights.safetensors"
  expect_contains "$(moonfuse eval "$odd/out/model" "$odd/$odd.csv" --json)" '"score"'

  expect_failure 1 "line break" moonfuse gen "${flags[@]}" -D $'note=a\nb' --out other
}

test_make_train_packs_frozen_weights_as_train_does() {
  local flags=(acnn --train "$root/graphs/samples/sentences.txt" -D word=4 -D filters=8 --freeze 'conv*' --epochs 1 --threads 1)
  local -x MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"
  moonfuse train "${flags[@]}" --out plain
  moonfuse gen "${flags[@]}" --out out
  expect_contains "$(<out/acnn_train.c)" MF_DERIVED
  make -C out -j2 train CFLAGS=-O0
  cmp plain/weights.safetensors out/model/weights.safetensors
}

test_make_train_runs_hand_edits_and_spares_a_trained_model() {
  write_task words.lua data.csv
  moonfuse gen words.lua --train data.csv --epochs 1 --out out
  sed -i '0,/^{/s/^{/{ puts("edited by hand");/; 1i #include <stdio.h>' out/words_train.c
  expect_contains "$(make -C out -j2 train)" "edited by hand"

  cp -r out/model trained
  moonfuse eval out/model data.csv
  expect_failure 2 "--overwrite" make -C out train
  echo "-- a change" >>words.lua
  expect_failure 2 "words.lua has changed" make -C out train TRAIN_FLAGS=--overwrite
  moonfuse gen words.lua --train data.csv --out out --overwrite
  make -C out clean
  diff -r trained out/model
}

test_hand_edits_are_never_lost_unasked() {
  copy_graph .
  moonfuse gen line.lua --out out
  echo "/* mine */" >>out/line_train.c
  cp -r out before

  expect_contains "$(moonfuse gen line.lua --out out 2>&1)" "kept the edits in out/line_train.c"
  diff -r before out

  echo "return 2" >scale.lua
  expect_failure 1 line_train.c moonfuse gen line.lua --out out
  diff -r before out

  moonfuse gen line.lua --out out --overwrite
  moonfuse gen line.lua --out fresh
  diff -r fresh out
}

test_files_of_other_origin_are_not_replaced() {
  copy_graph .
  echo "all:" >Makefile
  expect_failure 1 Makefile moonfuse gen line.lua --out . --overwrite
  expect_equal "$(cat Makefile)" "all:"
  expect_failure 2 "--train" moonfuse gen line.lua --dev data.csv
}

test_cmake_generates_at_build_time_and_follows_modules() {
  cp -r "$root/tests/gen/project" "my project"
  CFLAGS+=" ${MOONFUSE_CFLAGS-}" cmake -S "my project" -B "my build" -DMoonfuse_DIR="$(dirname "$MOONFUSE")"
  cmake --build "my build" --parallel 2
  expect_equal "$("my build/fit")" 3.00
  expect_lacks openblas ldd "my build/fit"
  expect_lacks Generating cmake --build "my build"

  echo "return 1.5" >"my project/scale.lua"
  cmake --build "my build" --parallel 2
  expect_equal "$("my build/fit")" 2.00
}

run_tests "$@"
