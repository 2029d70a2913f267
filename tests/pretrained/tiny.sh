# shellcheck shell=bash disable=SC2154
# A tiny BERT with random weights, and texts that it can read. Source it after support/test.sh.

# make_bert FOLDER FLAG...
make_bert() {
  mkdir -p "$1"
  printf '\2\0\0\0\0\0\0\0{}' >"$scratch/nothing"
  moonfuse run "$root/tests/pretrained/tiny.lua" --in "$scratch/nothing" --out "$1/model.safetensors" "${@:2}" 2>/dev/null
  printf '%s\n' '[PAD]' '[unused1]' '[unused2]' '[UNK]' '[CLS]' '[SEP]' '$' '#' . the lid tea is on in cup pot '##s' \
    台 风 导 致 减 产 铁 矿 煤 巴 西 中 国 >"$1/vocab.txt"
  echo '{"model_type": "bert", "vocab_size": 48, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2,
    "num_hidden_layers": 2, "max_position_embeddings": 32, "type_vocab_size": 2, "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0}' >"$1/config.json"
}

event() {
  printf '{"text_id": "%s", "text": "%s台风导致%s减产", "result": [{"reason_type": "台风", "reason_region": "%s", %s}]}\n' \
    "$1" "$2" "$3" "$2" "\"result_type\": \"减产\", \"result_product\": \"$3\""
}

some_events() { event a 巴西 铁矿 && event b 中国 煤 && event c 中国 铁矿; }
