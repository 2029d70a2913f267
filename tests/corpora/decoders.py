"""Compares language models' greedy tokens and losses with those of transformers.

usage: decoders.py [MODEL...]. Each MODEL makes 64 tokens for each of ten prompts. With none, the models are tiny
random ones, with the tokenizers of published ones.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

MOONFUSE, NEW_TOKENS = os.environ.get("MOONFUSE", "build/moonfuse"), 64
GPT2, LLAMA = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"
PROMPTS = [
    "The capital of France is",
    "Once upon a time, there was",
    "In 1969,  12 astronauts",
    "def fibonacci(n):\n    ",
    "Q: Why is the sky blue?\nA:",
    "Café naïve 한국어 😀",
    "It's a",
    " ",
    "The ship left the harbour at dawn, and by noon the wind had turned. " * 11,
    "1, 2, 3,",
]
TINY_LLAMA = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 4}
TINY = [
    (GPT2, {"n_embd": 24, "n_head": 3, "n_layer": 2, "n_inner": 40}),
    (LLAMA, TINY_LLAMA | {"num_key_value_heads": 2, "head_dim": 10}),
    (LLAMA, TINY_LLAMA | {"num_key_value_heads": 4, "head_dim": 6, "tie_word_embeddings": False}),
]


def moonfuse(*words, text=None):
    return subprocess.run([MOONFUSE, *words], input=text, text=True, check=True, stdout=subprocess.PIPE).stdout


def make_tiny(name, sizes, folder):
    config = AutoConfig.from_pretrained(name, initializer_range=0.3, **sizes)
    AutoModelForCausalLM.from_config(config, dtype=torch.float32).save_pretrained(folder)
    PreTrainedTokenizerFast.from_pretrained(name).save_pretrained(folder)
    return str(folder)


def compare(name, work):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    moonfuse("import", model.config.model_type, "--pretrained", name, "--out", work / "m", "--overwrite")

    lines = "".join(json.dumps({"text": prompt}) + "\n" for prompt in PROMPTS)
    answers = moonfuse("predict", work / "m", "--max-tokens", str(NEW_TOKENS), text=lines).split("\n")[:-1]
    for prompt, answer in zip(PROMPTS, answers, strict=True):
        ids, end = torch.tensor([tokenizer.encode(prompt)]), model.config.eos_token_id
        made = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=NEW_TOKENS, pad_token_id=end)
        new = [token for token in made[0, ids.shape[1] :].tolist() if token != end]
        expected = tokenizer.decode(new, clean_up_tokenization_spaces=False).replace("\0", "\ufffd")
        assert json.loads(answer)["text"] == expected, (name, prompt, answer, expected)

    text = "\n".join(PROMPTS) + "\n"
    (work / "text.txt").write_text(text)
    scores, ids = json.loads(moonfuse("eval", work / "m", work / "text.txt", "--json")), tokenizer.encode(text)
    loss = model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item()
    assert scores["tokens"] == len(ids) - 1 and abs(scores["loss"] - loss) < 1e-4, (name, scores, len(ids), loss)
    print(f"{name}: {len(PROMPTS)} continuations are equal, and the loss is {abs(scores['loss'] - loss):.1e} off")


def main():
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for name in sys.argv[1:] or [make_tiny(*tiny, work / f"tiny-{at}") for at, tiny in enumerate(TINY)]:
            compare(name, work)


main()
