#!/usr/bin/env bash
# Verbs, flags, help and exit statuses.
source tests/support/test.sh

test_help_lists_every_verb_and_each_verb_its_own_flags() {
  local verb
  for verb in gen train eval predict run bench explain check; do
    expect_contains "$(moonfuse --help)" "  $verb "
    expect_contains "$(moonfuse "$verb" --help)" "usage: moonfuse $verb" "--threads N"
  done
  expect_contains "$(moonfuse help run)" "run GRAPH --in FILE --out PATH" "--grad"
  expect_lacks --epochs moonfuse run -h
  [[ $(moonfuse --version) =~ ^moonfuse\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

test_every_flag_is_documented() {
  local verb flag
  for verb in $(moonfuse --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do
    for flag in $(moonfuse "$verb" --help | grep -o -- '--[a-z-]*'); do
      grep -q -- "${flag}[ \`]" "$root/docs/commands.md" || fail "docs/commands.md lacks $flag of $verb"
    done
  done
}

test_wrong_usage_exits_with_2() {
  expect_failure 2 "usage: moonfuse VERB" moonfuse
  expect_failure 2 'unknown verb "walk"' moonfuse walk
  expect_failure 2 "check needs GRAPH" moonfuse check
  expect_failure 2 '"extra" is one too many' moonfuse check mlp extra
  expect_failure 2 "unknown flag --fast" moonfuse check mlp --fast
  expect_failure 2 "unknown flag -x" moonfuse check mlp -x
  expect_failure 2 "check does not take --epochs" moonfuse check mlp --epochs 3
  expect_failure 2 "train does not take --in" moonfuse train mlp --in a --train b --out c
  expect_failure 2 "run needs --out" moonfuse run mlp --in file
  expect_failure 2 "--in needs a value" moonfuse check mlp --in
  expect_failure 2 "--no-fuse takes no value" moonfuse check mlp --no-fuse=yes
  expect_failure 2 '--isa takes avx512|avx2|neon, not "avx"' moonfuse check mlp --isa avx
  expect_failure 2 'no pass "parse"' moonfuse check mlp --dump-after parse
  expect_failure 2 "cannot go with --in" moonfuse bench mlp --in file --batch 4
  expect_failure 2 "nothing to time" moonfuse bench mlp --fused-only --no-fuse
}

test_numbers_are_whole_and_in_range() {
  local value
  for value in 0 -1 1025 2x 1.5 99999999999999999999; do
    expect_failure 2 "--threads takes a whole number from 1 to 1024, not \"$value\"" \
      moonfuse check mlp --threads "$value"
  done
}

test_an_unknown_option_lists_the_known_ones() {
  expect_failure 2 "KEY=VALUE" moonfuse check mlp -D hidden
  expect_failure 2 "hidden, inputs" moonfuse check mlp -D width=3
  expect_failure 2 "hidden, inputs" moonfuse bench -Dwidth=3 mlp
}

test_other_failures_exit_with_1() {
  expect_failure 1 "nothing is not a file, a model folder or a shipped graph; those are" moonfuse check nothing
  expect_contains "$message" " mlp"
  expect_failure 1 "cannot read absent" moonfuse check mlp --in absent
  expect_failure 1 "cannot write the results" bash -c "'$MOONFUSE' --help >/dev/full"
}

run_tests "$@"
