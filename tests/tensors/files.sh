# shellcheck shell=bash disable=SC2154 # tests/support/test.sh sets scratch
# Sourced by the tests of graphs with no task. MOONFUSE_TEST_TARGET=cuda runs them on the GPU.

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0"
flags=(--threads 1 --target "${MOONFUSE_TEST_TARGET:-cpu}")
printf '\2\0\0\0\0\0\0\0{}' >"$scratch/nothing"

# outputs_of SCRIPT FILE FLAG...: saves the outputs of a graph that has no inputs.
outputs_of() { moonfuse run "$1" --in "$scratch/nothing" --out "$2" "${@:3}" 2>"$scratch/log" || fail "$(<"$scratch/log")"; }

# tensors FILE FIELDS: a safetensors file of the fields of a Lua table, as in 'x = { 1.5, 2 }, label = { 0, 1 }'.
tensors() {
  cat >"$1.lua" <<END
local mf = require "moonfuse"
local outputs = { $2 }
for name, value in pairs(outputs) do outputs[name] = mf.is_tensor(value) and value or mf.tensor(value) end
return mf.model { outputs = outputs }
END
  outputs_of "$1.lua" "$1"
}

# train GRAPH FILE FLAG...: into m, with the notes in `log` and the summary in `summary`.
train() { moonfuse train "$1" --train "$2" --out m --overwrite "${@:3}" "${flags[@]}" 2>log >summary || fail "$(<log)"; }

# scores FILE FLAG...: of m.
scores() { moonfuse eval m "$@" --json "${flags[@]}"; }

# expect_near JSON KEY VALUE
expect_near() {
  awk -v found="$(figure "$1" "$2")" -v wanted="$3" 'BEGIN { exit !((found - wanted) ^ 2 < 1e-10 * (1 + wanted ^ 2)) }' ||
    fail "$2 is not $3:" "$1"
}
