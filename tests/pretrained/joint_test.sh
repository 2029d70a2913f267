#!/usr/bin/env bash
# From raw text to facts, with `joint` on a tiny encoder.
source tests/support/test.sh
source tests/pretrained/tiny.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS:-} -O0" OMP_NUM_THREADS=1
model=$scratch/model corpus=$scratch/corpus.jsonl

annotated() {
  printf '{"text": "The %s is %s the %s.", "entities": [{"name": "%s", "type": "%s"}, {"name": "%s", "type": "vessel"}],
    "relations": [{"head": 0, "tail": 1, "relation": "%s"}]}\n' "$1" "$3" "$4" "$1" "$2" "$4" "$3" | tr -d '\n'
  echo
}

make_bert "$scratch/bert"
for vessel in cup pot 'tea pot'; do
  annotated lid part on "$vessel"
  annotated cups part in "$vessel"
done >"$corpus"
moonfuse train joint --train "$corpus" --dev "$corpus" --pretrained "$scratch/bert" --out "$model" -D layers=1 -D width=16 \
  -D rate=0.02 -D head_rate=0.02 -D dropout=0 --epochs 100 --batch 3 2>"$scratch/training"

test_it_learns_entities_and_relations_together() {
  expect_contains "$(moonfuse eval "$model" "$corpus" --json 2>&1)" '"score": 100.0' '"strict_f1": 100.0' '"entity_f1": 100.0'
  expect_contains "$(<"$scratch/training")" 'lists entities only where they have a relation' 'sentence by sentence'
  expect_contains "$(moonfuse predict "$model" <<<'The lid is on the tea pot.')" \
    '{"name": "tea pot", "type": "vessel", "spans": [[18, 25]], "score": ' '"head": "lid", "tail": "tea pot", "relation": "on"'
}

test_eval_scores_what_predict_prints_for_the_raw_texts() {
  { cat "$corpus" && annotated pot part on lid && annotated lid part in cup && annotated cups part on cup; } >gold
  sed 's/, "entities".*/}/' gold | moonfuse predict "$model" >found
  python3 -c '
import json, sys
gold, found = ([json.loads(line) for line in open(path)] for path in ("gold", "found"))
true = {(at, *(e["name"] for e in one["entities"]), one["relations"][0]["relation"]) for at, one in enumerate(gold)}
said = {(at, r["head"], r["tail"], r["relation"]) for at, one in enumerate(found) for r in one["relations"]}
score = 200 * len(true & said) / (len(true) + len(said))
assert 5 < score < 100 and abs(score - float(sys.argv[1])) < 0.01, score' "$(figure "$(moonfuse eval "$model" gold --json)" score)"
}

test_a_folder_has_offsets_into_each_file_and_goes_on_past_a_bad_one() {
  mkdir -p texts/more
  printf '台风。\r\n\r\nThe lid is on\r\nthe cup. The cups is in the pot.' >texts/a.txt
  printf 'caf\351' | tee texts/{000..100}.txt >texts/b.txt
  : >texts/empty.txt
  printf 'lid %.0s' {1..300} >texts/more/endless.TXT
  echo x >texts/picture.png
  local status=0
  may_fail moonfuse predict "$model" texts >found 2>log || status=$?
  expect_equal "$status" 1
  expect_contains "$(<log)" 'texts/b.txt: this is not UTF-8 text' '102 of its entries could not be read' 'picture.png'
  expect_equal "$(cut -d'"' -f4 found | xargs)" 'a.txt empty.txt more/endless.TXT'
  expect_contains "$(<found)" '"head_span": [11, 14], "tail_span": [26, 29]' '"head_span": [35, 39], "tail_span": [50, 53]' \
    '{"id": "empty.txt", "entities": [], "relations": []}'
  rm texts/b.txt texts/{000..100}.txt
  expect_contains "$(moonfuse predict "$model" texts --format csv)" '"a.txt","lid","cup","on",' ',11,14,26,29,"part","vessel"'
  expect_empty "$(moonfuse predict "$model" texts/empty.txt)"
  head -c 8388609 /dev/zero | tr '\0' x >huge.txt
  expect_failure 1 'split it into several' moonfuse predict "$model" huge.txt
  mkdir none
  expect_failure 1 'no .txt files' moonfuse predict "$model" none
}

test_training_goes_on_with_new_types() {
  annotated lid a on cup | sed 's/vessel/b/' >more.jsonl
  annotated tea c in pot >>more.jsonl
  expect_contains "$(moonfuse train joint --train more.jsonl --dev more.jsonl --init "$model" --out m --epochs 1 2>&1)" '5 types'
}

test_given_entities_are_used() {
  expect_contains "$(moonfuse predict "$model" <<<'{"text": "The lid is on the cup.", "entities": ["lid", "is"]}')" \
    '{"name": "lid", "type": "part", "spans": [[4, 7]], "score": 1.0}, {"name": "is"'
}

test_the_page_keeps_markup_as_text() {
  printf '%s\n' '{"id": "<i>", "text": "The lid is on the cup.\n\n<script>a</script> &amp;"}' >texts.jsonl
  moonfuse predict "$model" texts.jsonl --report page.html >found
  moonfuse predict "$model" texts.jsonl --report page.html | cmp - found
  expect_contains "$(<page.html)" '>lid</mark><sup>1→' '>cup</mark><sup>→1' '<svg' '>on</text>' '&lt;i&gt;' '&amp;amp'
  expect_lacks '<script' cat page.html
  expect_failure 1 'is an input of this command' moonfuse predict "$model" texts.jsonl --report texts.jsonl
  expect_failure 1 '--report' moonfuse predict "$model" texts.jsonl --report found
}

test_any_task_of_relations_has_the_page() {
  local models=$root/tests/stored/format-1/models
  moonfuse predict "$models/acnn" --report page.html <<<'The <e1>b&b</e1> was caused by <e2>rain</e2>.'
  expect_contains "$(<page.html)" '>b&amp;b</mark>'
  expect_failure 2 '--report is for a task that has' moonfuse predict "$models/dualcor" --report other.html </dev/null
}

test_the_graph_agrees_with_the_interpreter() { expect_contains "$(moonfuse check joint -D recipe=small -D layers=1)" agrees; }

test_so_do_the_other_encoders() {
  local kind
  for kind in distilbert modernbert; do
    expect_contains "$(moonfuse check rbert -D recipe=small -D model_type=$kind -D local_attention=4)" agrees
  done
}

run_tests "$@"
