#!/usr/bin/env bash
# usage, from the root of a built checkout: tests/bundle/gpu-check.sh LOG_FOLDER. A bundle has it in tools/.
#
# Checks the CUDA target's results on this machine's GPU, then measures its speed. Exits with 1 if anything failed,
# and with 77 under emulation, which proves nothing about a GPU. See docs/cuda.md.
set -euo pipefail
mkdir -p "$1"
logs=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

limit_s=${MOONFUSE_GPU_SECONDS:-1200}
only=${MOONFUSE_GPU_ONLY-}
[[ $only =~ ^(results|speed)?$ ]] || { echo "MOONFUSE_GPU_ONLY must be results or speed" >&2 && exit 2; }
random_graphs=${MOONFUSE_GPU_SEEDS:-16}
cores=$(nproc) # now, since it follows OMP_NUM_THREADS
moonfuse=$PWD/build/moonfuse
export MOONFUSE=$moonfuse MOONFUSE_CACHE=$work/cache PYTHONPYCACHEPREFIX=${PYTHONPYCACHEPREFIX:-$work/python}
graphs=(graphs/*.lua)

# Running and recording

# Ends a check as skipped.
skip() {
  echo "$*"
  exit 77
}

# Every command of a check goes through this, so that one that hangs still leaves a summary.
in_time() {
  local status=124
  if ((SECONDS < limit_s)); then
    status=0
    timeout --kill-after 5 $((limit_s - SECONDS)) "$@" || status=$?
  fi
  ((status != 124)) || echo "out of time: the limit is MOONFUSE_GPU_SECONDS=$limit_s" >&2
  return "$status"
}

log_of() { echo "$logs/${1//[^a-zA-Z0-9_]/-}.log"; }

# record NAME FUNCTION ARGUMENT...
record() {
  local log status began=$SECONDS
  log=$(log_of "$1")
  set +e # inside `if` or `||`, the subshell's `set -e` would be ignored
  (set -e && "${@:2}") >"$log" 2>&1
  status=$?
  set -e
  case $status in
    0) printf 'ok       %s (%d s)\n' "$1" $((SECONDS - began)) ;;
    77) printf 'skipped  %s: %s\n' "$1" "$(tail -n 1 "$log")" ;;
    *) printf 'FAILED   %s\n%s\n' "$1" "$(tail -n 12 "$log" | sed 's/^/    /')" ;;
  esac | tee -a "$logs/summary"
}

# Compiling takes most of a check's time, so each core runs one.
start() {
  while (($(jobs -pr | wc -l) >= cores)); do wait -n; done
  record "$@" &
}

passed() { grep -qF "ok       $1 (" "$logs/summary"; }

measure() {
  record "$@"
  ! passed "$1" || sed 's/^/    /' "$(log_of "$1")" | tee -a "$logs/summary"
}

count() { grep -c "^$1 " "$logs/summary" || true; }

# What a check may need

is_emulated() { [[ -n ${MOONFUSE_EMULATED-} ]]; }

need_gpu() { ! is_emulated || skip "it needs a real GPU"; }

need_program() { command -v "$1" >/dev/null || skip "$1 is not on the PATH"; }

# need_peers GRAPH MODULE...
need_peers() {
  local module
  for module in numpy safetensors "${@:2}"; do
    python3 -c "import importlib.util as u; exit(u.find_spec('$module') is None)" || skip "python3 has no $module"
  done
  grep -q "^def $1(" bench/peers/models.py || skip "bench/peers has no model $1"
}

# The checks

# The interpreter would take hours over a large graph, so those have a small recipe.
recipe_for() { ! "$moonfuse" explain "$1" -D recipe=small >/dev/null 2>&1 || echo --define=recipe=small; }

check() {
  local recipe
  recipe=$(recipe_for "$1")
  in_time "$moonfuse" check --target cuda "$@" ${recipe:+"$recipe"}
}

run_cases() { MOONFUSE_TEST_TARGET=cuda in_time build/tests/graphs_cases_test "$1_*"; }

# sanitize TOOL CHECK_ARGUMENT...
sanitize() {
  need_gpu
  need_program compute-sanitizer
  local report recipe status=0
  recipe=$(recipe_for "$2")
  report=$(in_time compute-sanitizer --tool "$1" --target-processes all --error-exitcode 1 \
    "$moonfuse" check --target cuda "${@:2}" ${recipe:+"$recipe"} 2>&1) || status=$?
  echo "$report"
  [[ $report != *"Device not supported"* ]] || skip "compute-sanitizer refuses this device"
  return "$status"
}

train_and_predict() {
  need_program cc
  local target
  in_time "$moonfuse" train acnn --target cuda --train graphs/samples/sentences.txt --epochs 2 --out "$work/model"
  for target in cpu cuda; do
    in_time "$moonfuse" predict "$work/model" graphs/samples/sentences.txt --format official --target $target \
      >"$work/$target.labels"
  done
  [[ -s $work/cpu.labels ]]
  diff "$work/cpu.labels" "$work/cuda.labels"
}

build_with_nvcc() {
  need_gpu
  need_program nvcc
  in_time "$moonfuse" gen mlp --target cuda --out "$work/generated"
  # shellcheck source=tests/bundle/env.sh
  [[ ! -e env.sh ]] || source env.sh
  in_time make -C "$work/generated" all bench
}

compare_with_pytorch() {
  need_peers "$1" torch
  in_time python3 bench/peers/parity.py "$1" --seed 1 --target cuda
}

bench() {
  need_gpu
  in_time "$moonfuse" bench "$1" --target cuda
}

race() {
  need_gpu
  need_peers "$1" torch jax optax
  python3 -c "import torch; exit(torch.version.cuda is None)" || skip "python3's PyTorch was built without CUDA"
  in_time python3 bench/peers/race.py "$1" --device cuda
}

check_results() {
  local cases graph name seed flags tool
  local -x OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive # since every core has a check
  start "gen and nvcc" build_with_nvcc
  start "train on the GPU and predict on both" train_and_predict
  for cases in tests/graphs/cases/*.lua; do
    name=$(basename "$cases" .lua)
    [[ $name == harness ]] || start "cases of $name" run_cases "$name"
  done
  for graph in "${graphs[@]}" tests/graphs/wide.lua; do
    name=$(basename "$graph" .lua)
    start "check $name" check "$graph"
    start "check $name unfused" check "$graph" --no-fuse
    start "parity $name" compare_with_pytorch "$name"
  done
  for ((seed = 1; seed <= random_graphs; seed++)); do
    flags=(-D "seed=$seed" -D parts=12)
    ((seed % 4)) || flags+=(--no-fuse)
    start "random graph $seed" check tests/graphs/random.lua "${flags[@]}"
  done
  for tool in memcheck racecheck synccheck; do # last, so that they find the kernels compiled
    for graph in "${graphs[@]}" tests/graphs/wide.lua; do
      start "$tool $(basename "$graph" .lua)" sanitize $tool "$graph"
    done
    start "$tool random graph 1" sanitize $tool tests/graphs/random.lua -D seed=1 -D parts=12
  done
  wait
}

# A race times Moonfuse too.
measure_speed() {
  local graph name
  for graph in "${graphs[@]}"; do
    name=$(basename "$graph" .lua)
    measure "race $name" race "$name"
    passed "race $name" || measure "bench $name" bench "$graph"
  done
}

# The run

{
  [[ ! -e VERSION ]] || cat VERSION
  if is_emulated; then echo "an emulated GPU"; else nvidia-smi -L 2>/dev/null || true; fi
} | tee "$logs/summary"

record "a first graph" check mlp
(($(count FAILED) == 0)) || exit 1 # with no driver, say, one message is enough

[[ $only == speed ]] || check_results
[[ $only == results ]] || measure_speed

echo "$(count ok) passed, $(count skipped) skipped and $(count FAILED) failed in $SECONDS s; the logs are in $logs" |
  tee -a "$logs/summary"
grep '^FAILED ' "$logs/summary" && exit 1
! is_emulated || skip "This was emulation: nothing has been shown about a real GPU."
