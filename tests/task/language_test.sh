#!/usr/bin/env bash
# Language models: training on bytes, scoring and generating. tests/corpora/decoders.py has the pretrained ones.
source tests/support/test.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"
target=(--target "${MOONFUSE_TEST_TARGET:-cpu}") model=$scratch/model corpus=$scratch/corpus.txt
tiny=(-D hidden=16 -D heads=2 -D inner=16 -D layers=1 -D positions=16 -D cache_rows=64 -D rate=0.02)
for _ in {1..40}; do printf 'abcdefg é\n012345678\n'; done >"$corpus"
moonfuse train gpt2 --train "$corpus" --out "$model" "${tiny[@]}" --epochs 30 --batch 4 --threads 1 >/dev/null 2>&1

continued() { moonfuse predict "$model" "${target[@]}" "$@"; }

test_it_learns_the_text_and_goes_on_past_its_context() {
  expect_at_least "$(moonfuse eval "$model" "$corpus" --json "${target[@]}")" accuracy 98
  expect_equal "$(continued --max-tokens 30 <<<abc)" '{"id": "1", "text": "defg é\n012345678\nabcdefg é\n0"}'
}

test_llama_learns_it_too_and_the_cache_gives_the_loss_of_whole_windows() {
  moonfuse train llama --train "$corpus" --dev "$corpus" --out m "${tiny[@]}" -D kv_heads=1 -D head_width=8 --epochs 15 --batch 4
  expect_equal "$(moonfuse predict m --max-tokens 5 <<<0123)" '{"id": "1", "text": "45678"}'
  moonfuse train llama --train "$corpus" --dev "$corpus" --init m --out again --epochs 1 --batch 100 -D rate=0
  local metrics
  metrics=$(<again/metrics.jsonl)
  awk -v trained="$(figure "$metrics" loss)" -v scored="$(figure "$(moonfuse eval m "$corpus" --json)" loss)" \
    'BEGIN { exit !((trained - scored) ^ 2 < 1e-9) }' || fail "the two losses differ:" "$metrics"
}

test_prompts_of_any_length_share_a_batch_and_a_small_cache() {
  printf '%s\n' a '' 012345678 'é' '{"id": 7, "text": "89\nab"}' zz 'abcdefg é' 5 q >prompts
  local drawing=(--max-tokens 20 --temperature 2 --top-p 0.9)
  continued prompts "${drawing[@]}" >together
  continued prompts "${drawing[@]}" --batch 1 | cmp - together
  expect_contains "$(<together)" '{"id": "2", ' '{"id": 7, ' '{"id": "9", '
  [[ $(continued prompts "${drawing[@]}" --seed 1) != "$(<together)" ]]
  expect_equal "$(continued prompts --temperature 5 --top-k 1)" "$(continued prompts)"
}

test_a_character_that_is_cut_short_is_still_utf8() {
  expect_equal "$(continued --max-tokens 2 <<<efg)" '{"id": "1", "text": " �"}'
  continued --max-tokens 400 --temperature 100 <<<a | iconv -f utf-8 -t utf-8 >/dev/null
  moonfuse explain "$root/tests/task/mending.lua" >/dev/null
}

test_a_prompt_past_the_context_costs_only_its_line() {
  printf '%s\n' 0123456789abcdefg 0123456789abcdef >prompts
  expect_failure 1 "prompts:1: the prompt has 17 tokens, and the model's context is 16" continued prompts
  expect_contains "$partial_output" '{"id": "2", '
}

test_the_cache_may_be_resized_when_the_model_is_used() {
  expect_equal "$(moonfuse eval "$model" "$corpus" -D cache_rows=16)" "$(moonfuse eval "$model" "$corpus")"
}

test_json_that_has_no_text_is_not_read_as_prose() {
  printf '%s\n' '{"own": "abc"}' >other.jsonl
  printf '%s\n' '{"text": "abc"}' '{"text": "ab' >cut.jsonl
  expect_failure 1 'other.jsonl:1: the object needs "text"' continued other.jsonl
  expect_failure 1 'other.jsonl:1: the object needs "text"' moonfuse eval "$model" other.jsonl
  expect_failure 1 "cut.jsonl:2: each line must be one JSON object" moonfuse eval "$model" cut.jsonl
  expect_equal "$(continued other.jsonl --columns text=own)" "$(continued <<<abc)"
}

test_a_repeated_prompt_is_drawn_afresh() {
  expect_equal "$(printf 'a\na\n' | continued --temperature 5 | cut -d , -f 2- | uniq | wc -l)" 2
}

test_flags_that_would_do_nothing_are_refused() {
  expect_failure 2 "need a --temperature" continued --top-k 3 </dev/null
  expect_failure 2 "are for a language model" moonfuse predict "$root/tests/stored/format-1/models/acnn" --max-tokens 3 </dev/null
  expect_failure 2 "import needs --weights, or --pretrained" moonfuse import gpt2 --out m
}

test_a_corpus_may_be_saved_in_other_ways() {
  local scores
  scores=$(moonfuse eval "$model" "$corpus" --json)
  mkdir folder
  { printf '\xef\xbb\xbf' && sed 's/$/\r/' "$corpus"; } >folder/windows.txt
  python3 -c 'import json, sys; print(json.dumps({"text": sys.stdin.read()}))' <"$corpus" >corpus.jsonl
  for path in folder folder/windows.txt corpus.jsonl; do expect_equal "$(moonfuse eval "$model" $path --json)" "$scores"; done
  echo a >short.txt
  expect_failure 1 "too short to hold some out" moonfuse train gpt2 --train short.txt --out m
}

test_a_terminal_sees_the_same_line_in_pieces() {
  printf '%s\n' abc 012 >prompts
  python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$MOONFUSE" predict "$model" prompts </dev/null | tr -d '\r' >shown
  continued prompts | cmp - shown
}

test_an_export_generates() {
  moonfuse export "$model" --out served --precision int8
  make -C served -j2 json CFLAGS="$MOONFUSE_CFLAGS"
  expect_equal "$(served/call-json served <<<abc)" "$(continued --precision int8 <<<abc)"
}

test_both_graphs_agree_with_the_interpreter() {
  for graph in gpt2 llama; do
    expect_contains "$(moonfuse check $graph -D recipe=small -D layers=1 "${target[@]}")" "after one update" agrees
  done
}

run_tests "$@"
