#!/usr/bin/env bash
# Kernels are cached one by one, under keys that depend only on what they compute.
source tests/support/test.sh

# From here on, the file `compiled` gets a line for each kernel that the C compiler is given.
count_kernels() {
  cat >counting-cc <<END
#!/bin/sh
for word; do
  case \$word in *.c) grep '^MF_KERNEL' "\$word" >>'$PWD/compiled' ;; esac
done
exec ${CC:-cc} "\$@"
END
  chmod +x counting-cc
  export CC=$PWD/counting-cc MOONFUSE_CACHE=$PWD/cache MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"
  : >compiled
}

# kernels_compiled_by GRAPH [FLAG...]: takes a training step, and prints how many kernels that compiled.
kernels_compiled_by() {
  : >compiled
  rm -f out.safetensors
  moonfuse run "$@" --in nothing.safetensors --steps 1 --out out.safetensors >&2
  wc -l <compiled
}

# model FILE HEAD: three layers of unequal widths, with HEAD applied to the last one.
model() {
  printf '\x02\0\0\0\0\0\0\0{}' >nothing.safetensors
  cat >"$1" <<END
local mf = require "moonfuse"
local nn = require "moonfuse.nn"
local x = mf.parameter("x", { 40, 24 }, 1)
local first = nn.linear("first", 48)(x):tanh()
local second = nn.linear("second", 56)(first):relu()
local head = nn.linear("head", 8)(second):$2
return mf.model { loss = head:square():mean(), optimizer = mf.adam { clip_norm = 1 } }
END
}

test_a_change_to_the_head_compiles_only_its_kernels() {
  count_kernels
  model graph.lua 'sigmoid()'
  local all changed
  all=$(kernels_compiled_by graph.lua)
  model graph.lua 'tanh()'
  changed=$(kernels_compiled_by graph.lua)
  ((all >= 12 && changed >= 1 && changed <= 3)) || fail "$changed of $all kernels were compiled again"
}

test_names_lines_and_paths_are_no_part_of_a_key() {
  count_kernels
  model graph.lua 'sigmoid()'
  (($(kernels_compiled_by graph.lua) > 0)) || fail "the cache was not empty"
  mv out.safetensors first.safetensors

  mkdir elsewhere home
  sed -e '1i -- A comment moves every line.' -e 's/local first/local a_much_longer_name/; s/(first)/(a_much_longer_name)/' \
    graph.lua >elsewhere/graph.lua
  cp -r "$root/graphs" "$root/runtime" home
  expect_equal "$(MOONFUSE_HOME=$PWD/home kernels_compiled_by elsewhere/graph.lua)" 0
  cmp first.safetensors out.safetensors
}

# parameters WIDTH...: a parameter of each width, which a clipped update trains.
parameters() {
  model graph.lua 'relu()'
  cat >graph.lua <<END
local mf = require "moonfuse"
local loss = 0
for _, width in ipairs { $(IFS=, && echo "$*") } do
  loss = mf.parameter("w" .. width, { width }, 1):square():sum() + loss
end
return mf.model { loss = loss, optimizer = mf.adam { clip_norm = 1 } }
END
}

test_the_norm_and_the_update_serve_tensors_of_other_sizes() {
  count_kernels
  parameters 5000 6000 7000
  (($(kernels_compiled_by graph.lua) > 0)) || fail "the cache was not empty"
  parameters 5100 8000 9001
  expect_equal "$(kernels_compiled_by graph.lua)" 0
}

run_tests "$@"
