#!/usr/bin/env bash
# Trains the stored models with a release's command, and records its answers. README.md says when.
# usage: tests/stored/make.sh MOONFUSE FOLDER
set -euo pipefail

(($# == 2)) || { echo "usage: $0 MOONFUSE FOLDER" >&2 && exit 2; }
root=$(realpath "$(dirname "$0")/../..") release=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
source "$root/tests/pretrained/tiny.sh"
mkdir "$2" "$2"/{inputs,models,answers}
folder=$(realpath "$2")

moonfuse() { "$release" "$@" --threads 1; }

# Two of the sample's relations are few enough for tiny models to learn.
make_sentences() {
  grep -E 'Cause-Effect|Content-Container|Other$' "$root/graphs/samples/sentences.txt" >sample
  sed -n 1,120p sample >inputs/training.txt
  sed -n 121,130p sample >inputs/development.txt
  sed -n 131,148p sample >inputs/sentences.txt
}

make_tensors() {
  printf '\2\0\0\0\0\0\0\0{}' >nothing
  moonfuse run scripts/tensors.lua --in nothing --out inputs/rows.safetensors
  moonfuse run scripts/tensors.lua --in nothing --out inputs/points.safetensors -D labelled=false
  moonfuse run "$root/tests/tensors/stripes.lua" --in nothing --out inputs/images.safetensors -D images=16
  moonfuse run "$root/tests/tensors/communities.lua" --in nothing --out inputs/nodes.safetensors -D nodes=24 -D degree=2
}

# A BERT whose 48 pieces are the commonest words of the training sentences.
make_english_bert() {
  make_bert english
  {
    printf '%s\n' '[PAD]' '[unused1]' '[unused2]' '[UNK]' '[CLS]' '[SEP]' '$' '#' . '##s'
    cut -f 2 inputs/training.txt | grep -oE '\b[a-z]{2,}\b' | LC_ALL=C sort | uniq -c | LC_ALL=C sort -k 1,1nr -k 2 |
      awk 'NR <= 38 { print $2 }'
  } >english/vocab.txt
}

# record ANSWERS MODEL INPUT. A release may write to the folder that it reads, so it gets a copy.
record() {
  rm -rf copy && cp -r "$2" copy
  moonfuse predict copy "$3" >"answers/$1.jsonl"
  moonfuse eval copy "$3" --json | grep -o '"score": [^,}]*' | sed -n 1p >"answers/$1.score"
}

# store GRAPH TRAINING DEVELOPMENT INPUT FLAG...
store() {
  local name
  name=$(basename "$1" .lua)
  moonfuse train "$1" --train "inputs/$2" --dev "inputs/$3" --out "models/$name" "${@:5}"
  record "$name" "models/$name" "inputs/$4"
  echo "$name $4" >>models.txt
}

store_on_sentences() { store "$1" training.txt development.txt sentences.txt --batch 8 "${@:2}"; }
store_on_one_file() { store "$1" "$2" "$2" "$2" "${@:3}"; }

cd "$scratch"
mkdir inputs models answers
cp -r "$root/tests/stored/scripts" .
make_sentences
make_tensors
make_english_bert
make_bert chinese
some_events >inputs/events.jsonl

acnn=(--seed 4 -D word=4 -D position=2 -D max_distance=6 -D filters=8 -D rate=0.03 -D input_dropout=0.1 -D pooled_dropout=0.1)
bags=(-D word=3 -D position=1 -D filters=4 -D dropout=0.1 -D rate=0.05)
store_on_sentences acnn --epochs 5 "${acnn[@]}"
store_on_sentences context_aware --epochs 12 -D word=4 -D feature=2 -D coref_rows=4 -D hidden=4 -D dropout=0 -D word_dropout=0 -D rate=0.08
store_on_sentences gp_gnn --epochs 12 -D word=4 -D marker=2 -D hidden=5 -D node=4 -D layers=2 -D dropout=0 -D rate=0.03 -D clip_norm=0 --seed 2
store_on_sentences pcnn_att --epochs 5 "${bags[@]}"
store_on_sentences dcre --epochs 3 "${bags[@]}" -D min_sentences=2 -D final_rate=0.02
store_on_sentences rbert --epochs 8 --pretrained english -D layers=1 -D max_length=32 -D rate=0.02
store_on_sentences atlop --epochs 12 --pretrained english -D layers=1 -D width=8 -D block=4 -D rate=0.01
store_on_sentences joint --epochs 30 --pretrained english -D layers=1 -D width=8 -D rate=0.02 -D head_rate=0.02
store_on_one_file dualcor events.jsonl --epochs 25 --batch 1 --pretrained chinese -D layers=1 -D max_length=16 -D rate=0.03
store_on_one_file gpt2 sentences.txt --epochs 4 -D hidden=8 -D inner=8 -D layers=1 -D positions=256
store_on_one_file llama sentences.txt --epochs 4 -D hidden=8 -D inner=8 -D layers=1 -D positions=256 -D head_width=4
store_on_one_file mlp rows.safetensors --epochs 5 -D inputs=4 -D hidden=5 -D classes=3 -D rate=0.05
store_on_one_file resnet images.safetensors --epochs 10 --batch 4 -D recipe=small
store_on_one_file gcn nodes.safetensors --epochs 10 -D hidden=4 -D classes=3
store_on_one_file kmeans points.safetensors -D clusters=3
store_on_one_file dec points.safetensors -D clusters=3
store_on_sentences scripts/masks.lua --epochs 5
store_on_sentences scripts/untied.lua --epochs 5
store_on_one_file scripts/arguments.lua rows.safetensors --epochs 3
store_on_one_file scripts/integers.lua rows.safetensors --epochs 3

echo "--train inputs/training.txt --dev inputs/development.txt --batch 8 --epochs 7 ${acnn[*]}" >resume.txt
read -ra flags <resume.txt
cp -r models/acnn resumed
moonfuse train acnn --out resumed --resume "${flags[@]}"
record acnn-resumed resumed inputs/sentences.txt
if cmp -s answers/acnn.jsonl answers/acnn-resumed.jsonl; then
  echo "resuming found no better epoch, so its answers show nothing: choose another seed" >&2
  exit 1
fi

cp -r inputs models answers models.txt resume.txt "$folder"
