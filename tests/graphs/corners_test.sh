#!/usr/bin/env bash
# Odd graphs compile without a warning, and agree with the interpreter.
source tests/support/test.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0 -Wall -Wextra -Werror"

# write_graph FILE: standard input is the rest of the script.
write_graph() {
  {
    echo 'local mf = require "moonfuse" local batch = mf.count "batch"'
    cat
  } >"$1"
}

test_names_may_be_those_of_generated_code() {
  write_graph compute.lua <<'END'
local sum = mf.random { 4 } + mf.random { 4 }
for name in ("step run lanes col key salt key_salt salt_2 program_counts isnan INFINITY mf_load é */??/"):gmatch "%S+" do
  sum = sum + mf.input(name, { 4 })
end
return mf.model { outputs = { infer = sum } } -- a kernel and the program are both compute_infer
END
  moonfuse check compute.lua
}

test_few_rows_meet_a_tied_table_as_dot_products() {
  write_graph tied.lua <<'END'
local words, few = mf.parameter("words", { 4003, 263 }), mf.count("few", 4)
local function logits(ids) return mf.einsum("bd,wd->bw", words:gather(0, ids), words):tanh() end
return mf.model { outputs = { y = logits(mf.indices("ids", { few })), z = logits(mf.indices("six", { 6 })) } }
END
  expect_contains "$(moonfuse explain tied.lua)" "dot products, with both operands read where they lie"
  expect_lacks "made at load" moonfuse explain tied.lua
  moonfuse check tied.lua --threads 3
  [[ $(uname -m) != x86_64 || ${MOONFUSE_TEST_ISA-} ]] || moonfuse check tied.lua --isa avx2
}

test_many_shuffles_in_a_row_keep_their_indices() {
  write_graph shuffles.lua <<'END'
local even, odd = mf.input("even", { 8, 128 }), mf.input("odd", { 7, 151 })
for _ = 1, 25 do
  even, odd = even:transpose():reshape(8, 128), odd:transpose():reshape(7, 151)
end
return mf.model { outputs = { a = even, b = odd } }
END
  moonfuse check shuffles.lua
}

test_a_table_of_equal_rows_still_uses_its_indices() {
  write_graph alike.lua <<'END'
local picked = mf.input("row", { 3 }):expand(5, 3):gather(0, (mf.random { batch } * 5):int())
local given = mf.full({ 5 }, 2):gather(0, mf.indices("given", { batch }))
local found = mf.full({ 5 }, 1):gather(0, mf.input("scores", { batch, 5 }):argmax(1))
return mf.model { outputs = { a = picked, b = given, c = found } }
END
  moonfuse check alike.lua
}

test_integers_wrap_round_whether_folded_or_computed() {
  write_graph wrap.lua <<'END'
local largest, some = mf.tensor(2147483647), mf.iota(20)
local hashed = (some + 2000000011) * 1999999973
return mf.model { outputs = { a = largest + 1, b = largest * largest, c = (some + largest):abs(), d = -hashed } }
END
  moonfuse check wrap.lua
}

test_widths_of_zero_reach_products_scatters_and_updates() {
  write_graph empty.lua <<'END'
local none = mf.parameter("none", { 0, 4 })
local product = mf.input("x", { batch, 0 }):matmul(none):sum(0)
local scattered = none:scatter_add(0, mf.indices("slots", { 0 }), 50)
local y = product + scattered + mf.parameter("bias", { 4 })
return mf.model { outputs = { y = y, copy = none }, loss = y:tanh():sum(), optimizer = mf.sgd { rate = 0.1 } }
END
  moonfuse check empty.lua
}

test_a_gradient_that_only_its_own_loop_reads_is_no_unused_variable() {
  write_graph watched.lua <<'END'
local w = mf.parameter("w", { 1 })
local function add_updates()
  local gradient = mf.gradient(w)
  mf.update(w, w - gradient:exp():softmax(0))
end
return mf.model { loss = w:sin():sum(), optimizer = { add_updates = add_updates } }
END
  moonfuse check watched.lua
}

# check_with PART FILE: the generated code has PART, and is right at 1 to 3 threads.
check_with() {
  local threads
  moonfuse gen "$2" --out code
  grep -qF "$1" code/*_train.c || fail "the code of $2 lacks $1"
  for threads in 1 2 3; do moonfuse check "$2" --threads "$threads"; done
}

test_long_sums_go_down_strips_of_columns() {
  write_graph strips.lua <<'END'
local rows, loss = mf.count("rows", 5000), 0
for _, width in ipairs { 53, 64, 300 } do
  local x = mf.input("x" .. width, { rows, 37, width })
  loss = loss + (x - mf.parameter("w" .. width, { width })):square():sum(1):sin():sum()
end
return mf.model { loss = loss, optimizer = mf.sgd { rate = 0.001 } }
END
  check_with mf_strip_sums strips.lua
}

test_threads_scatter_into_copies_of_a_small_table() {
  write_graph copies.lua <<'END'
local rows, table = mf.count("rows", 50000), mf.parameter("table", { 11, 5 })
local function pick(name) return table:gather(0, mf.indices(name, { rows })) end
return mf.model { loss = (pick "a" * pick "b"):sin():sum(), optimizer = mf.sgd { rate = 0.1 } }
END
  check_with mf_add_up_copies copies.lua
}

test_two_axes_with_gaps_between_their_rows_make_one_loop() {
  write_graph runs.lua <<'END'
local x = mf.parameter("x", { 40, 6 })
local y = mf.einsum("bi,oij->boj", x, mf.parameter("w", { 5, 6, 19 }))
return mf.model { loss = y:sin():sum(), optimizer = mf.sgd { rate = 0.1 } }
END
  check_with mf_load_runs runs.lua
}

test_a_gradient_that_overflows_inside_attention_stops_the_step() {
  write_graph steep.lua <<'END'
local keys, values = mf.tensor { { 1e38 }, { -1e38 } }, mf.tensor { { 1e5 }, { -1e5 } }
local attended = require("moonfuse.nn").attention(mf.parameter("queries", { 1, 1 }, 0), keys, values)
return mf.model { loss = attended:sum(), optimizer = mf.sgd {} }
END
  expect_failure 1 "finite" moonfuse bench steep.lua --fused-only
}

run_tests "$@"
