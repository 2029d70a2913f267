#!/usr/bin/env bash
# Machines that are short of memory or stack, or whose OpenBLAS takes the processor for another.
source tests/support/test.sh

export OMP_NUM_THREADS=1 MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"

# Its one product is large enough for OpenBLAS, and has no weight on the right to be packed.
cat >"$scratch/deep.lua" <<'END'
local mf = require "moonfuse"
local a, b = mf.parameter("a", { 300, 1100 }, mf.uniform(-1, 1)), mf.random { 1100, 260 } - 0.5
return mf.model { outputs = { y = a:matmul(b) } }
END
printf '\x02\0\0\0\0\0\0\0{}' >"$scratch/nothing"

# multiply OUT FLAG...
multiply() { moonfuse run "$scratch/deep.lua" --in "$scratch/nothing" --out "$@"; }

# within OPTION KIB COMMAND...: under that ulimit.
within() { (ulimit "$1" "$2" && "${@:3}"); }

needs_memory_limits() {
  if [[ $MOONFUSE_CFLAGS == *address* || $MOONFUSE == *-emulated ]]; then skip "ulimit -v does not work here"; fi
}

needs_avx2_kernels() { grep -qw avx2 /proc/cpuinfo || skip "the kernels that it names are those of x86-64"; }

expect_different() { if cmp -s "$1" "$2"; then fail "$1 and $2 are the same"; fi; }

# OpenBLAS adds in another order than tiles, so the bits show which did the work.
test_openblas_is_used_only_if_its_kernels_are_as_wide_as_the_programs() {
  needs_avx2_kernels
  multiply tiles --isa avx2 --blas never
  OPENBLAS_CORETYPE=Prescott multiply old --isa avx2
  cmp tiles old
  OPENBLAS_CORETYPE=Haswell multiply fit --isa avx2
  OPENBLAS_CORETYPE=Haswell multiply forced --isa avx2 --blas always
  cmp fit forced
  expect_different fit tiles
}

test_hundreds_of_threads_share_openblas() {
  expect_contains "$(moonfuse check "$scratch/deep.lua" --blas always --threads 300)" agrees
}

test_without_room_for_openblas_tiles_do_the_work() {
  needs_memory_limits
  multiply tiles --blas never
  multiply roomy
  multiply forced --blas always
  within -v 250000 multiply cramped 2>log
  expect_contains "$(<log)" "note: OpenBLAS needs"
  cmp tiles cramped
  expect_failure 1 "leave out --blas always" within -v 250000 multiply refused --blas always
  within -v 450000 multiply one_buffer --blas always --threads 3
}

test_a_missing_openblas_is_done_without() {
  local -x MOONFUSE_OPENBLAS=$PWD/absent.so
  multiply tiles 2>log
  expect_contains "$(<log)" "cannot load OpenBLAS"
  expect_failure 1 "cannot load OpenBLAS" multiply refused --blas always
}

test_a_compiler_that_runs_out_of_memory_says_so() {
  needs_memory_limits
  cat >long.lua <<'END'
local mf, nn = require "moonfuse", require "moonfuse.nn"
local x = mf.input("x", { mf.count "batch", 32 })
for i = 1, 400 do x = x + nn.linear("linear" .. i, 32)(nn.layer_norm("norm" .. i)(x)):gelu() end
return mf.model { outputs = { y = x }, loss = x:square():mean() }
END
  local kib
  for kib in 70000 110000; do
    expect_failure 1 "memory" within -v $kib moonfuse gen long.lua --out out
  done
}

test_a_small_stack_is_enough() {
  multiply roomy --blas never --threads 2
  OMP_STACKSIZE=16K within -s 128 multiply cramped --blas never --threads 2
  cmp roomy cramped
}

test_an_older_processor_is_refused_in_words() {
  if ! command -v qemu-x86_64 || [[ $(uname -m) != x86_64 || $MOONFUSE_CFLAGS == *address* ]]; then
    skip "it needs qemu-x86_64, and no sanitizer"
  fi
  moonfuse gen "$root/tests/gen/project/line.lua" --isa avx512 --out out
  make -C out -j2 line_bench
  expect_failure 1 "lacks AVX-512" qemu-x86_64 -cpu max,-avx512f out/line_bench
  expect_failure 1 "lacks AVX2" qemu-x86_64 -cpu Nehalem out/line_bench
  expect_failure 1 "lacks AVX2" qemu-x86_64 -cpu Nehalem "$MOONFUSE" check mlp
}

run_tests "$@"
