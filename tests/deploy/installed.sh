#!/usr/bin/env bash
# Moonfuse away from its checkout. The package and FetchContent tests each build the last commit afresh.
source tests/support/test.sh

export MOONFUSE_CFLAGS=-O0 MOONFUSE_CACHE=$scratch/cache
cp graphs/samples/sentences.txt "$scratch"

trains_and_predicts() {
  "$1" train acnn --train "$scratch/sentences.txt" --out m -D word=8 -D filters=32
  expect_contains "$("$1" predict m <<<'The <e1>flood</e1> was caused by heavy <e2>rain</e2>.')" 'Cause-Effect(e2,e1)'
}

test_a_moved_installation_serves_users_and_cmake_projects() {
  cmake --install "${MOONFUSE%/*}" --prefix "$PWD/first"
  mv first prefix
  trains_and_predicts prefix/bin/moonfuse
  expect_contains "$(prefix/bin/moonfuse --luarc)" "$PWD/prefix/share/moonfuse/graphs"
  prefix/bin/moonfuse export m --out served
  prefix/bin/moonfuse gen mlp
  expect_lacks "$root" cat generated/mlp/Makefile
  make -C generated/mlp libmlp.so CFLAGS=-O0
  cmake -S "$root/tests/gen/project" -B project -DCMAKE_PREFIX_PATH="$PWD/prefix"
  cmake --build project
  project/fit
}

test_the_package_works_without_its_checkout() {
  git clone -q "$root" checkout
  checkout/dev package
  dpkg-deb --extract checkout/build/moonfuse_*.deb unpacked
  rm -rf checkout
  trains_and_predicts unpacked/usr/bin/moonfuse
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
  cmake -B build
  rm -rf repository
  cmake --build build --parallel "$(nproc)"
  build/fit
  trains_and_predicts build/_deps/moonfuse-build/moonfuse
}

run_tests "$@"
