#!/usr/bin/env bash
# Runs clang-tidy on each file, unless it has passed the very same text, headers and settings before.
# usage, from the repository's root: tests/support/tidy.sh BUILD_FOLDER CACHE_FOLDER FILE...
set -euo pipefail
build=$1 passed=$2
mkdir -p "$passed"
settings=$(clang-tidy --version && cat .clang-tidy CMakeLists.txt tests/CMakeLists.txt)

# The file and every header that its last compilation read.
inputs_of() {
  ninja -C "$build" -t query "$PWD/$1" | sed -n 's/^ *\(.*\.o\)$/\1/p' |
    xargs -r ninja -C "$build" -t deps | sed -n 's/^    //p' | sort -u
}

status=0
for file in "${@:3}"; do
  inputs=$(inputs_of "$file")
  key=$({ echo "$settings $file" && cd "$build" && xargs -r -d '\n' cat <<<"$inputs"; } | sha256sum | cut -c 1-32)
  if [[ -n $inputs && -e $passed/$key ]] || clang-tidy -p "$build" --quiet "$file"; then
    touch "$passed/$key"
  else
    status=1
  fi
done
exit $status
