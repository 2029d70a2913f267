#!/usr/bin/env bash
# The Python package as pip builds it from the last commit, in a fresh virtual environment.
source tests/support/test.sh

export MOONFUSE_CFLAGS=-O0 MOONFUSE_CACHE=$scratch/cache CCACHE_BASEDIR=$scratch TMPDIR=$scratch

test_a_wheel_from_a_git_url_works_without_the_repository() {
  git clone -q "$root" repository
  python3 -m venv environment
  # The build type is the one that compiles fastest.
  SKBUILD_CMAKE_BUILD_TYPE=None environment/bin/pip -q wheel --no-deps --no-cache-dir "git+file://$PWD/repository"
  rm -rf repository
  environment/bin/pip -q install ./moonfuse-*-py3-none-linux_*.whl

  export MOONFUSE=$PWD/environment/bin/moonfuse
  environment/bin/python "$root/tests/python/declarations.py"
  environment/bin/python "$root/tests/python/graphs.py" Results.test_a_ragged_graph_learns ThreadsAndForks
  environment/bin/python "$root/tests/python/models.py" Answers
  expect_contains "$(moonfuse --version)" "$(environment/bin/python -c 'import moonfuse; print(moonfuse.__version__)')"
  expect_contains "$(moonfuse --luarc)" "$PWD/environment/"
  moonfuse export m --out served
  moonfuse gen mlp
  make -C generated/mlp libmlp.so CFLAGS=-O0
}

run_tests "$@"
