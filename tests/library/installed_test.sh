#!/usr/bin/env bash
# The library as a user has it: installed, moved, and with the program of docs/library.md built against it.
source tests/support/test.sh

prefix=$scratch/prefix
cmake --install "${MOONFUSE%/*}" --prefix "$scratch/first" >/dev/null
mv "$scratch/first" "$prefix"
awk '/^```$/ && inside { exit } inside; /^```c$/ { inside = 1 }' docs/library.md >"$scratch/app.c"
flags="${MOONFUSE_CFLAGS-} -std=c11 -Wall -Wextra -Wpedantic -Werror"

test_the_documented_program_trains_and_predicts() {
  (($(wc -l <"$scratch/app.c") < 50)) || fail "the program has 50 lines or more"
  export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  # shellcheck disable=SC2046,SC2086
  "${CC:-cc}" $flags "$scratch/app.c" $(pkg-config --cflags --libs moonfuse) \
    -Wl,-rpath,"$(pkg-config --variable=libdir moonfuse)" -o app
  expect_contains "$(./app 2>errors)" "epoch 1: score" '"relation": "Cause-Effect(e2,e1)"'
  expect_empty "$(<errors)"
  mv "$prefix/share/moonfuse/graphs/acnn.lua" . # which shows that it was this copy that trained
  expect_failure 1 "acnn is not a file" ./app
  mv acnn.lua "$prefix/share/moonfuse/graphs"
}

test_cmake_finds_the_library() {
  printf '%s\n' 'cmake_minimum_required(VERSION 3.21)' 'project(app LANGUAGES C)' "add_executable(app $scratch/app.c)" >CMakeLists.txt
  # shellcheck disable=SC2016 # the backquotes are Markdown's
  sed -n '/^```cmake$/,/^```$/{/^```/!p}' "$root/docs/library.md" >>CMakeLists.txt
  CFLAGS=$flags cmake -B build -DCMAKE_PREFIX_PATH="$prefix"
  cmake --build build
  expect_contains "$(readelf -d build/app)" "[libmoonfuse.so.0." "$prefix/lib"
}

test_it_exports_just_the_functions_of_its_header() {
  expect_equal "$(nm -D --defined-only "$prefix/lib/libmoonfuse.so" | awk '$2 != "A" { sub(/@.*/, ""); print $3 }' | sort)" \
    "$(grep -o 'moonfuse_[a-z_]*(' "$prefix/include/moonfuse.h" | tr -d '(' | sort -u)"
}

test_it_cannot_exit_or_set_a_handler() {
  expect_empty "$(nm -D --undefined-only "$prefix/lib/libmoonfuse.so" | grep -Ew 'exit|signal|sigaction|stdout|printf|puts' || true)"
}

test_the_installed_command_is_its_client() {
  expect_contains "$("$prefix/bin/moonfuse" --luarc)" "$prefix/share/moonfuse/graphs"
  expect_contains "$(readelf -d "$prefix/lib/moonfuse/moonfuse")" "[libmoonfuse.so.0."
  expect_lacks lua readelf -d "$prefix/lib/moonfuse/moonfuse"
}

run_tests "$@"
