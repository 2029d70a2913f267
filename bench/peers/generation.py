"""Races greedy generation at batch 1 against CTranslate2, in float32 and in int8.

A figure is the lowest of the interleaved rounds' medians over the prompts, and includes reading the prompt.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ctranslate2
from transformers import AutoConfig, PreTrainedTokenizerFast

from timing import unpin_openblas

MOONFUSE, NEW_TOKENS = os.environ.get("MOONFUSE", "build/moonfuse"), 64
MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"]
PROMPTS = ["The capital of France is", "Once upon a time, there was", "The ship left the harbour at dawn, and"]
COMPUTE_TYPES = {"f32": "float32", "int8": "int8"}


def start_moonfuse(folder: Path, precision: str, threads: int) -> "subprocess.Popen[str]":
    flags = ["--precision", precision, "--threads", str(threads), "--max-tokens", str(NEW_TOKENS)]
    pipe = subprocess.PIPE
    return subprocess.Popen([MOONFUSE, "predict", folder, *flags], stdin=pipe, stdout=pipe, text=True)


def ask(process: "subprocess.Popen[str]", prompt: str) -> str:
    assert process.stdin and process.stdout
    print(json.dumps({"text": prompt}), file=process.stdin, flush=True)
    return str(json.loads(process.stdout.readline())["text"])


def tokens_a_second(count_new_tokens: Callable[[str], int]) -> float:
    rates = []
    for prompt in PROMPTS:
        start = time.perf_counter()
        rates.append(count_new_tokens(prompt) / (time.perf_counter() - start))
    return statistics.median(rates)


def peak_mb(process: "subprocess.Popen[str]") -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def race(name: str, work: Path, precision: str, args: argparse.Namespace) -> None:
    tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    peer = ctranslate2.Generator(str(work / "peer"), compute_type=COMPUTE_TYPES[precision], intra_threads=args.threads)

    def by_peer(prompt: str) -> int:
        made = peer.generate_batch([tokenizer.tokenize(prompt)], max_length=NEW_TOKENS, include_prompt_in_result=False)
        return len(made[0].sequences_ids[0])

    with start_moonfuse(work / "m", precision, args.threads) as process:
        runners = (lambda prompt: min(len(tokenizer.encode(ask(process, prompt))), NEW_TOKENS), by_peer)
        rounds = [[tokens_a_second(runner) for runner in runners] for _ in range(args.rounds)]
        own, peers = map(max, zip(*rounds, strict=True))
        ask(process, " a" * (1024 - NEW_TOKENS))
        print(f"| {name} | {precision} | {own:.0f} | {peers:.0f} | {own / peers:.2f} | {peak_mb(process):.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    unpin_openblas()
    print("| Model | Precision | Moonfuse, tokens a second | CTranslate2 | Ratio | Peak MB at 1,024 tokens |")
    print("| --- " * 6 + "|")
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            work, graph = Path(folder), AutoConfig.from_pretrained(name).model_type
            command = [MOONFUSE, "import", graph, "--pretrained", name, "--out", str(work / "m")]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            ctranslate2.converters.TransformersConverter(name).convert(str(work / "peer"))
            for precision in COMPUTE_TYPES:
                race(name, work, precision, args)


if __name__ == "__main__":
    main()
