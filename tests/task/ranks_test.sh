#!/usr/bin/env bash
# Several ranks train as one process does. Dropout is off, since each rank draws its own masks.
source tests/support/test.sh

export MOONFUSE_CFLAGS="${MOONFUSE_CFLAGS-} -O0"
sample=$root/graphs/samples/sentences.txt
all_but_one=$(($(wc -l <"$sample") - 1))

# on_ranks COUNT ARGUMENT...
on_ranks() { mpirun --allow-run-as-root --oversubscribe --mca mpi_yield_when_idle 1 -n "$1" "$MOONFUSE" "${@:2}" --threads 1; }

# write_graph LOSS: `each` is a loss for each token, and `label` is -1 for some.
write_graph() {
  cat >graph.lua <<END
local mf, nn = require "moonfuse", require "moonfuse.nn"
local option = mf.options { vocab = 2, relations = 2 }
local batch = mf.count "batch"
local length = mf.ragged("length", batch)
local words, label = mf.indices("words", { batch, length }), mf.indices("label", { batch })
local table = nn.embedding("word", 9 * option.vocab, 4)
local tokens = nn.linear("classify", option.relations)(table(9 * words):tanh())
local logits, each = tokens:mean(length), tokens:square():sum(-1)
return mf.model {
  outputs = { logits = logits },
  loss = $1,
  optimizer = mf.sgd { rate = 0.1 * mf.schedule.linear {}, momentum = 0.9, clip_norm = 0.5 },
  task = require "moonfuse.tasks.sentence" {},
}
END
}

# floats FILE: those of a safetensors file, one a line.
floats() { od -An -v -w4 -tf4 -j $((8 + $(od -An -N8 -tu8 "$1"))) "$1"; }

expect_same_weights() {
  paste <(floats "$1/checkpoint.safetensors") <(floats "$2/checkpoint.safetensors") |
    awk 'NF != 2 || !(($1 - $2) ^ 2 < 1e-10) { bad++ } END { exit bad || NR < 4096 }' || fail "$1 and $2 differ"
}

# The last batch has one example, so two of three ranks get none.
test_means_over_unequal_counts_sums_and_penalties_are_all_weighted_rightly() {
  write_graph 'each:mean() + nn.cross_entropy(logits, mf.where(label:eq(1), -1, label), { ignore_index = -1,
    weight = mf.parameter("classes", { option.relations }, mf.uniform(1, 3)):freeze() })
    + 0.001 * logits:sum() + table.weight:square():mean()'
  local flags=(train graph.lua --train "$sample" --dev "$sample" --batch "$all_but_one" --epochs 5)
  moonfuse "${flags[@]}" --out one
  on_ranks 3 "${flags[@]}" --out three 2>log
  expect_same_weights one three
  expect_equal "$(grep -c '^epoch 5' log)" 1
}

# With no gradient, every epoch ties.
test_all_ranks_stop_early_together() {
  write_graph '0 * each:mean()'
  on_ranks 2 train graph.lua --train "$sample" --dev "$sample" --epochs 9 --patience 2 --out m
  expect_equal "$(wc -l <m/metrics.jsonl)" 3
}

test_a_gradient_that_is_not_finite_stops_every_rank_before_the_update() {
  write_graph 'each:mean() + (table.weight - table.weight:detach()):sqrt():sum()'
  expect_failure 1 "a gradient is not finite" on_ranks 2 train graph.lua --train "$sample" --out m
}

test_examples_that_affect_each_other_are_refused() {
  local loss
  for loss in 'each:sum():sqrt()' '(logits - logits:mean(0)):square():sum()' \
    'mf.einsum("bd,cd,ce->be", logits, logits, logits):sum()' 'logits:gather(0, label * 0):sum()'; do
    write_graph "$loss"
    expect_failure 1 "graph.lua:11: error: this " on_ranks 2 train graph.lua --train "$sample" --out m
  done
}

test_a_file_that_is_taken_whole_is_refused() {
  printf '\2\0\0\0\0\0\0\0{}' >nothing
  moonfuse run "$root/tests/tensors/stripes.lua" --in nothing --out images
  cat >graph.lua <<'END'
local mf = require "moonfuse"
return mf.model { loss = (mf.input("label", { mf.count "batch" }) * mf.parameter("w", {})):mean(), batch = "all" }
END
  expect_failure 1 "taken whole in each step, so it trains on one rank only" on_ranks 2 train graph.lua --train images --out m
}

test_emulated_gpus_add_by_nccl_or_else_through_the_host() {
  write_graph 'each:mean() + nn.cross_entropy(logits, label)'
  export LD_LIBRARY_PATH=${MOONFUSE%/*}/stand-ins EMULATED_NVRTC_OPTIMISE=-O0
  local flags=(train graph.lua --train "$sample" --dev "$sample" --batch "$all_but_one" --epochs 3)
  moonfuse "${flags[@]}" --out one
  EMULATED_GPU_COUNT=2 on_ranks 2 "${flags[@]}" --target cuda --out linked 2>log
  expect_lacks "through the host" cat log
  expect_same_weights one linked
  on_ranks 2 "${flags[@]}" --target cuda --out shared 2>log
  expect_contains "$(<log)" "through the host" "a GPU of its own"
  expect_same_weights one shared
}

test_a_rank_with_another_script_is_refused() {
  write_graph 'nn.cross_entropy(logits, label)'
  sed 's/rate = 0.1/rate = 0.2/' graph.lua >stale.lua
  expect_failure 1 "rank 1 has another script" \
    on_ranks 1 train graph.lua --train "$sample" --out m : -n 1 "$MOONFUSE" train stale.lua --train "$sample" --out m
}

test_a_rank_that_dies_ends_the_job_which_then_resumes() {
  write_graph 'nn.cross_entropy(logits, label)'
  local flags=(train graph.lua --train "$sample" --epochs 15 --batch 8) status=0
  on_ranks 2 "${flags[@]}" --out whole
  on_ranks 2 "${flags[@]}" --out "$PWD/broken" 2>log &
  until [[ -e broken/metrics.jsonl ]]; do sleep 0.01; done
  pkill -9 --newest --full -- "^$MOONFUSE .*--out $PWD/broken"
  wait $! || status=$?
  ((status != 0))
  on_ranks 2 "${flags[@]}" --out broken --resume
  cmp whole/checkpoint.safetensors broken/checkpoint.safetensors
}

# As a batch script has them, and as a step of one task has.
test_one_process_under_slurm_trains_without_mpi() {
  write_graph 'nn.cross_entropy(logits, label)'
  local -x MPICC=no-such-compiler SLURM_NTASKS=4 SLURM_PROCID=0
  moonfuse train graph.lua --train "$sample" --epochs 1 --out batch
  SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 moonfuse train graph.lua --train "$sample" --epochs 1 --out step
  SLURM_STEP_NUM_TASKS=4 MOONFUSE_RANKS=1 moonfuse train graph.lua --train "$sample" --epochs 1 --out sweep
  SLURM_STEP_NUM_TASKS=4 expect_failure 1 "that Slurm started" moonfuse train graph.lua --train "$sample" --out m
}

test_a_rank_that_mpi_leaves_by_itself_does_not_train() {
  write_graph 'nn.cross_entropy(logits, label)'
  local train=(moonfuse train graph.lua --train "$sample" --out m)
  SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 expect_failure 1 "Slurm started 2 processes, but MPI joined 1" "${train[@]}"
  PMI_SIZE=3 PMI_RANK=2 expect_failure 1 "Set MPICC" "${train[@]}"
  PALS_RANKID=1 expect_failure 1 "as rank 1" "${train[@]}"
  [[ ! -e m ]]
}

test_sigusr1_to_the_launcher_stops_and_saves() {
  write_graph 'nn.cross_entropy(logits, label)'
  local status=0
  mpirun --allow-run-as-root --oversubscribe -n 2 "$MOONFUSE" train graph.lua --train "$sample" --epochs 100000 --out m 2>log &
  until [[ -e m/metrics.jsonl ]]; do
    kill -0 $!
    sleep 0.01
  done
  kill -USR1 $!
  wait $! || status=$?
  ((status != 0))
  expect_contains "$(<log)" "stopped and saved"
}

run_tests "$@"
