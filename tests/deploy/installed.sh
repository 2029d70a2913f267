#!/usr/bin/env bash
# Moonfuse away from its checkout. The package and FetchContent tests each build the last commit afresh.
source tests/support/test.sh

export MOONFUSE_CFLAGS=-O0 MOONFUSE_CACHE=$scratch/cache CCACHE_BASEDIR=$scratch
cp graphs/samples/sentences.txt "$scratch"

trains_and_predicts() {
  "$1" train acnn --train "$scratch/sentences.txt" --out m -D word=8 -D filters=32
  expect_contains "$("$1" predict m <<<'The <e1>flood</e1> was caused by heavy <e2>rain</e2>.')" 'Cause-Effect(e2,e1)'
}

# serves_users_and_cmake_projects PREFIX
serves_users_and_cmake_projects() {
  local installed=$1/bin/moonfuse stored=$root/tests/stored/format-1
  trains_and_predicts "$installed"
  expect_contains "$("$installed" --luarc)" "$1/share/moonfuse/graphs"
  "$installed" check mlp --blas always

  "$installed" export "$stored/models/masks" --out served
  make -C served CFLAGS=-O0
  served/call-json served <"$stored/inputs/sentences.txt" | sed 's/, "head_span[^}]*//' >answers # format 1 had no spans
  awk -v tolerance=2e-4 -f "$root/tests/stored/answers.awk" "$stored/answers/masks.jsonl" answers

  "$installed" gen mlp
  expect_lacks "$root" cat generated/mlp/Makefile
  make -C generated/mlp libmlp.so CFLAGS=-O0
  cmake -S "$root/tests/gen/project" -B project -DCMAKE_PREFIX_PATH="$1"
  cmake --build project
  expect_equal "$(project/fit)" 3.00
}

test_a_moved_installation_serves_users_and_cmake_projects() {
  cmake --install "${MOONFUSE%/*}" --prefix "$PWD/first"
  mv first prefix
  serves_users_and_cmake_projects "$PWD/prefix"
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y "$@"; }

# It installs the package on this machine, and removes it again.
test_the_package_installs_and_works_without_its_checkout() {
  [[ ! -e /usr/bin/moonfuse ]] || fail "Moonfuse is installed already, and this test would remove it"
  git clone -q "$root" checkout
  checkout/dev package
  mv checkout/build/moonfuse_*.deb package.deb
  rm -rf checkout
  apt_get install --no-remove ./package.deb
  trap 'apt_get purge moonfuse' EXIT
  serves_users_and_cmake_projects /usr
  apt_get purge moonfuse
  trap - EXIT
  [[ ! -L /usr/bin/moonfuse && ! -e /usr/lib/moonfuse && ! -e /usr/share/moonfuse ]]
}

test_fetch_content_works_without_the_repository() {
  git clone -q "$root" repository
  cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.21)
project(app LANGUAGES C)
include(FetchContent)
FetchContent_Declare(moonfuse GIT_REPOSITORY file://$PWD/repository GIT_TAG $(git -C repository rev-parse HEAD))
FetchContent_MakeAvailable(moonfuse)
moonfuse_add_graph(shipped GRAPH acnn OPTIONS filters=8)
moonfuse_add_graph(line_graph GRAPH $root/tests/gen/project/line.lua OPTIONS rate=0.25)
add_executable(fit $root/tests/gen/project/fit.c)
target_link_libraries(fit PRIVATE line_graph)
END
  cmake -B build -DCMAKE_BUILD_TYPE=None # which compiles fastest
  rm -rf repository
  cmake --build build --parallel "$(nproc)"
  expect_equal "$(build/fit)" 3.00
  trains_and_predicts build/_deps/moonfuse-build/moonfuse
}

run_tests "$@"
