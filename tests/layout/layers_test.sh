#!/usr/bin/env bash
# The source keeps the layers of docs/architecture.md.
# shellcheck source=tests/support/test.sh
source tests/support/test.sh

test_imports_run_one_way() {
  cd "$root"
  expect_empty "$(python3 tests/layout/layers.py "$(dirname "$MOONFUSE")")"
}

test_the_runtime_builds_without_cuda_and_its_core_without_jansson() {
  local compile=("${CC:-cc}" -std=c11 -D_GNU_SOURCE -fPIC -shared "-I$root/runtime/include" "-Wl,--no-undefined" -pthread)
  "${compile[@]}" "$root"/runtime/{.,core,cpu}/*.c -o core.so -lm
  "${compile[@]}" "$root"/runtime/{data,train}/*.c ./core.so -o whole.so -ljansson -lm
  expect_empty "$(grep -rilE 'cuda|jansson|json_' "$root/runtime/core" || true)"
}

run_tests "$@"
