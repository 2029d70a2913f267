#!/usr/bin/env bash
# bfloat16 from the command line. graphs/cases has its arithmetic.
source tests/support/test.sh

test_code_for_avx512_compiles_to_its_instructions() {
  [[ $(uname -m) == x86_64 ]] || skip "it needs an x86-64 compiler"
  moonfuse gen mlp --isa avx512 --precision bf16 --out code
  make -C code mlp_train.o MOONFUSE_CFLAGS=-mavx512bf16 CFLAGS='-Wall -Wextra -Werror'
  expect_contains "$(objdump -d code/mlp_train.o)" vdpbf16ps vcvtne2ps2bf16
}

test_emulation_is_announced() {
  expect_contains "$(moonfuse explain mlp --isa avx2 --precision bf16 2>&1)" "bf16 products are emulated"
}

test_an_encoders_arena_is_no_larger_than_in_float32() {
  local target precision
  local -A megabytes
  for target in cpu cuda; do
    for precision in f32 bf16; do
      megabytes[$precision]=$(moonfuse explain rbert --program infer --target $target --precision $precision |
        sed -n 's/^  arena: \([0-9.]*\) MB.*/\1/p')
    done
    awk "BEGIN { exit !(${megabytes[bf16]} <= ${megabytes[f32]}) }" || fail "on $target: ${megabytes[*]@K}"
  done
}

run_tests "$@"
