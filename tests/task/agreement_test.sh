#!/usr/bin/env bash
# For every task, `eval` gives the score of what `predict` prints for the same input without its labels.
source tests/support/test.sh
source tests/pretrained/tiny.sh
export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0"

helper() { python3 -B "$root/tests/task/agreement.py" "$@"; }

expect_close() {
  awk -v a="$1" -v b="$2" 'BEGIN { exit !(a > 5 && a < 100 && (a - b) ^ 2 < 1e-4) }' ||
    fail "eval says $1, and predict's answers score $2"
}

# agrees MODEL FORM KIND KEY
agrees() {
  local inside outside
  helper write 2 40 "$2" labelled >gold
  helper write 2 40 "$2" bare >asked
  moonfuse predict "$1" asked --threads 1 >predicted
  inside=$(figure "$(moonfuse eval "$1" gold --json --threads 1)" "$4")
  outside=$(helper score "$3" gold predicted)
  expect_close "$inside" "$outside"
}

# agrees_in_both_forms KIND GRAPH FLAG...: a model that learned from rows is the harder case.
agrees_in_both_forms() {
  helper write 1 60 rows labelled >train
  moonfuse train "${@:2}" --train train --out m --threads 1
  agrees m plain "$1" micro_f1
  agrees m rows "$1" micro_f1
}

# rows_as_table <JSON_LINES
rows_as_table() { echo id,text,head,tail,relation && sed -E 's/"[a-z]+": //g; s/", "/","/g; s/[{}]//g'; }

# answers_a_table_as_its_text: of the model in m, whose labels have no direction.
answers_a_table_as_its_text() {
  local line='{"text": "lid on the cup in tea", "entities": ["lid", "cup", "tea"]}' pair scores='"score": [0-9.]*'
  for pair in lid,cup lid,tea cup,lid cup,tea tea,lid tea,cup; do
    printf '%s\n' "lid on the cup in tea,$pair" "cup is $pair,cup,is" | sed 's/is \(...\),/is \1 /'
  done | sed '1i text,head,tail' >table.csv
  moonfuse predict m --threshold 0.01 --threads 1 <<<"$line" | grep -o "$scores" | sort >whole
  moonfuse predict m table.csv --threshold 0.01 --threads 1 | sed -n '1~2p' | grep -o "$scores" | sort >by_row
  diff whole by_row
  helper write 2 40 rows labelled >gold
  rows_as_table <gold >gold.csv
  moonfuse predict m gold.csv --threads 1 >predicted
  expect_close "$(figure "$(moonfuse eval m gold.csv --json --threads 1)" micro_f1)" "$(helper score facts gold predicted)"
}

test_sentences() { agrees_in_both_forms facts "$root/tests/task/tiny.lua"; }

test_documents() {
  agrees_in_both_forms facts "$root/tests/task/tiny_document.lua" --epochs 4
  answers_a_table_as_its_text
}

test_entity_graphs() {
  agrees_in_both_forms facts gp_gnn -D word=8 -D hidden=8 -D node=4 -D layers=1 -D rate=0.02 -D multi_label=true --epochs 6
  answers_a_table_as_its_text
}

test_bags() { agrees_in_both_forms pairs pcnn_att -D word=8 -D filters=8 -D rate=0.02 -D batch=8 --epochs 3; }

test_marked_sentences() {
  make_bert bert
  agrees_in_both_forms facts rbert --pretrained bert -D layers=1 -D rate=0.01 --epochs 30 --dev train
}

test_marked_documents() {
  make_bert bert
  agrees_in_both_forms facts atlop --pretrained bert -D layers=1 -D width=8 -D block=4 -D rate=0.01 --epochs 30 --dev train
  answers_a_table_as_its_text
}

test_causal_events() { agrees "$root/tests/stored/format-1/models/dualcor" events events score; }

run_tests "$@"
