#!/usr/bin/env bash
# Each shipped system's export, and its weights once imported, give the answers of `moonfuse predict`.
source tests/support/test.sh
source tests/pretrained/tiny.sh

export MOONFUSE_CFLAGS=-O0
python=$root/bench/peers/run # which has NumPy
sample=$root/graphs/samples/sentences.txt
grep '<e1>' "$sample" | sed -n 1,30p >"$scratch/sentences"

same_answers() { python3 -c '
import json, sys
ours, theirs = ([json.loads(line) for line in open(path)] for path in sys.argv[1:])
assert any(answer.get("relations") or answer.get("result") for answer in ours), "the model finds nothing"
assert ours == theirs, (ours, theirs)' "$@"; }

# export_agrees NAME INPUT. Exports share Moonfuse's own source, so each takes the last one's objects.
export_agrees() {
  moonfuse predict m "$2" --blas never >expected
  moonfuse export m --out served
  [[ ! -e $scratch/objects.tar ]] || tar -C served -xmf "$scratch/objects.tar"
  make -C served CFLAGS=-O0
  (cd served && find moonfuse -name '*.o' | tar -cf "$scratch/objects.tar" -T -)
  served/call-tensors served
  served/call-json served <"$2" | cmp - expected
  python3 "served/$1.py" <"$2" >found
  same_answers expected found
}

# state KEY...: that part of the task's state.
state() { python3 -c '
import functools, json, operator, sys
print(json.dumps(functools.reduce(operator.getitem, sys.argv[1:], json.load(open("m/task.json")))))' "$@"; }

# import_agrees GRAPH INPUT FLAG...: the state is rebuilt, so the two differ only in a threshold that training chose.
import_agrees() {
  moonfuse import "$1" --weights m/weights.safetensors --out new "${@:3}"
  cp m/weights.safetensors new/ # which has that threshold
  moonfuse predict new "$2" --blas never | cmp - expected
}

# check_system GRAPH FLAG...
check_system() {
  moonfuse train "$1" --train "$sample" --out m --epochs 3 "${@:2}"
  expect_contains "$(<m/report.html)" "Each relation" "<mark"
  export_agrees "$1" "$scratch/sentences"
  state words >vocab
  state labels names >listed
  import_agrees "$1" "$scratch/sentences" --vocab vocab --labels listed --types <(echo none) "${@:2}"
}

test_acnn() { check_system acnn -D word=8 -D position=4 -D filters=16; }
test_context_aware() { check_system context_aware -D hidden=8 -D word=8 -D rate=0.02; }
test_gp_gnn() { check_system gp_gnn -D hidden=8 -D node=4 -D layers=1 -D rate=0.02; }
test_dcre() { check_system dcre -D filters=8 -D word=8; }

test_python_gets_tensors_under_any_names() {
  echo 'local mf = require "moonfuse"
    local y = mf.input("é?", { mf.count "batch", 2 }) + mf.parameter("w", { 2 }, 1)
    return mf.model { outputs = { ["résumé */ \"??/"] = y }, loss = y:square():mean() }' >tensors.lua
  "$python" python -c 'import numpy, safetensors.numpy as s; s.save_file({"w": numpy.float32([1, 2])}, "weights")'
  moonfuse import tensors.lua --weights weights --out m
  moonfuse export m --out served
  make -C served CFLAGS=-O0
  "$python" python -c '
from served.tensors import Tensors
found = Tensors(threads=1).run(**{"é?": [[10.0, 20.0]]})
assert {name: x.tolist() for name, x in found.items()} == {"résumé */ \"??/": [[11, 22]]}, found'
}

test_dualcor() {
  make_bert bert
  some_events >events
  local flags=(--pretrained bert -D layers=1 -D max_length=16)
  moonfuse train dualcor --train events --dev events --out m --epochs 150 -D rate=0.02 "${flags[@]}"
  expect_contains "$(<m/report.html)" "Each relation"
  export_agrees dualcor events
  state types >labels
  import_agrees dualcor events --labels labels "${flags[@]}"
}

test_atlop() {
  make_bert bert
  local flags=(--pretrained bert -D layers=1 -D width=8 -D block=4)
  moonfuse train atlop --train "$sample" --out m --epochs 2 -D rate=0.01 "${flags[@]}"
  export_agrees atlop "$scratch/sentences"
  state labels names >listed
  import_agrees atlop "$scratch/sentences" --labels listed "${flags[@]}"
}

run_tests "$@"
