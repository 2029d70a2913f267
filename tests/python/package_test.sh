#!/usr/bin/env bash
# The Python package, with this build's library in place of a wheel's. tests/deploy/wheel.sh tests the wheel.
# shellcheck source=tests/support/test.sh
source tests/support/test.sh

python=${PYTHON:-/usr/bin/python3} # Debian's, which sees its NumPy
cp -r python/moonfuse "$scratch"
ln -s "$(dirname "$MOONFUSE")" "$scratch/moonfuse/lib"
export PYTHONPATH=$scratch PYTHONDONTWRITEBYTECODE=1

run_cases() {
  "$python" -c 'import numpy' || skip "$python has no NumPy"
  "$python" -X dev -W error::ResourceWarning "$root/tests/python/$1.py"
}

test_the_declarations_are_those_of_the_header() { run_cases declarations; }

test_graphs() { run_cases graphs; }

test_caches_and_draws() { run_cases caches; }

test_models() { run_cases models; }

run_tests "$@"
