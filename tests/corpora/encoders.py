"""Compares token ids and hidden states with those of transformers, on published models and on tiny ones.

usage: encoders.py FOLDER [MODEL...], where FOLDER holds the archives of semeval, conll04 and ece. Each MODEL is
compared on all of their texts. With none, a sample of the texts serves a few models, of which one small one is
downloaded whole.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

WORK = tempfile.TemporaryDirectory()
os.environ["HF_HUB_CACHE"] = f"{WORK.name}/hub"  # huggingface_hub reads it as it is imported

import huggingface_hub  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from safetensors.numpy import save_file  # noqa: E402
from transformers import AddedToken, AutoModel, AutoTokenizer  # noqa: E402

MOONFUSE, GRAPH = os.environ.get("MOONFUSE", "build/moonfuse"), "tests/corpora/encoder.lua"
SMALL_MODEL, CASED_MODEL, UNCASED_MODEL = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-uncased",
)
BPE_MODELS = ("FacebookAI/roberta-base", "answerdotai/ModernBERT-base")
ODD_TEXTS = [
    "Café naïve İstanbul ǅ ΟΔΟΣ",
    "a\u00adb\u200bc\u2028d\ufffde \x7f\x0b\x85",
    "한국어 ｆｕｌｌ 😀 x²",
    "x" * 100,
    "x" * 101,
    "a[SEP]b [MASK] [mask] [UNK][CLS",
    " two  spaces\t\n\n  it's I'LL 3.14   e\u0301 \u1112\u1161\u11ab <s> <mask>a</s> ",
    "",
]
PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] <unk> <s> </s> [ ] < > . _ -".split()
PIECES += "the The co Co ##vid ##s café cafe 新 冠 i e ##1".split()
PIECES += [mark + letter for mark in ("", "##") for letter in "abxyAÉé\u0307"] + ["##e"]
ADDED = [
    AddedToken("covid"),
    AddedToken("covids", normalized=False),
    AddedToken("Éa b"),
    AddedToken("新冠"),
    AddedToken("ab", single_word=True),
    AddedToken("xy", single_word=True, normalized=False),
    AddedToken("<l>", lstrip=True, normalized=False),
    AddedToken("<r>", rstrip=True, normalized=False),
    AddedToken(" a "),
]
SPECIAL = ["[E1]", "<e>"]
FRAGMENTS = [
    *" " * 8,
    *"\t\n\u00a0\u200b\u0301_-.abxyAÉéİ新冠1",
    "COVID",
    "Covids",
    "ÉA B",
    "the",
    "The",
    "Café",
    "[e1]",
]
FRAGMENTS += [*map(str, ADDED), *SPECIAL, "[SEP]", "[MASK]", "<s>", "<unk>"]


def corpus_texts(folder: str) -> list[str]:
    def lines(archive: str, name: str) -> list[str]:
        with tarfile.open(Path(folder, f"{archive}.tar.xz")) as files:
            member = files.extractfile(f"{archive}/{name}")
            assert member
            return member.read().decode().split("\n")

    semeval = lines("semeval", "TRAIN_FILE.TXT")[:-1] + lines("semeval", "TEST_FILE_FULL.TXT")
    english = [re.sub("</?e[12]>", "", line.split("\t", 1)[1].strip()[1:-1]) for line in semeval[::4] if line]
    for part in ("train", "dev", "test"):
        sentences = json.loads("".join(lines("conll04", f"{part}_triples.json")))
        english += [" ".join(sentence["tokens"]) for sentence in sentences]
    return english + [json.loads(line)["text"] for line in lines("ece", "raw_data.txt")]


def ours(model: str, texts: list[str], *, states: bool = False, **variables: str) -> list[Any]:
    """Ids come from `import`, which does not download the weights."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "two").write_text('"a"\n"b"\n')
        save_file({"unused": np.zeros((), np.float32)}, f"{folder}/weights")
        verb = ["train", "--train", f"{folder}/two"] if states else ["import", "--weights", f"{folder}/weights"]
        flags = ["--out", f"{folder}/m", "--pretrained", model, "-D", f"states={json.dumps(states)}"]
        command = [MOONFUSE, verb[0], GRAPH, *verb[1:], *flags]
        made = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
        if made.returncode:
            sys.exit(f"{model}: {made.stderr}")
        lines = "".join(json.dumps(text) + "\n" for text in texts)
        printed = subprocess.check_output([MOONFUSE, "predict", f"{folder}/m"], input=lines, text=True)
    return [json.loads(line) for line in printed.splitlines()]


def check_ids(model: str, texts: list[str], **variables: str) -> None:
    got = ours(model, texts, **variables)
    wanted = AutoTokenizer.from_pretrained(model)(texts, verbose=False)["input_ids"]
    differing = [(text, a, b) for text, a, b in zip(texts, got, wanted, strict=True) if a != b]
    if differing:
        text, a, b = min(differing, key=lambda case: len(case[0]))
        sys.exit(f"{model}: the ids of {len(differing)} texts differ. {text!r} gives {a}, and should give {b}")
    print(f"{Path(model).name}: the same ids for {len(texts)} texts")


def check_states(model: str, texts: list[str]) -> None:
    got = ours(model, texts, states=True)
    tokenizer = AutoTokenizer.from_pretrained(model)
    settings = {
        "dtype": torch.float32,
        "attn_implementation": "eager",
        "local_files_only": True,
    }  # what Moonfuse cached
    peer, errors = AutoModel.from_pretrained(model, **settings).eval(), []
    for text, own in zip(texts, got, strict=True):
        with torch.no_grad():
            out = peer(
                tokenizer(text, return_tensors="pt").input_ids, output_hidden_states=True, output_attentions=True
            )
        wanted = {"last": out.last_hidden_state, "first": out.hidden_states[1], "attention": out.attentions[-2]}
        errors += [np.abs(own[key] - value[0].numpy()).max() for key, value in wanted.items()]
    error = np.max(errors)
    print(f"{Path(model).name}: states and attention within {error:.1e}")
    if not error < 1e-4:
        sys.exit(f"{model}: the states differ")


def tiny_config() -> transformers.BertConfig:
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12}
    rows = len(PIECES) + len(ADDED) + len(SPECIAL)
    return transformers.BertConfig(vocab_size=rows, max_position_embeddings=64, initializer_range=0.5, **sizes)


def save_tokenizer(name: str, **settings: Any) -> Path:
    folder = Path(WORK.name, name)
    tiny_config().save_pretrained(folder)
    tokenizer = transformers.BertTokenizer(vocab={piece: at for at, piece in enumerate(PIECES)}, **settings)
    tokenizer.add_tokens(ADDED)
    tokenizer.add_special_tokens({"extra_special_tokens": SPECIAL})
    tokenizer.save_pretrained(folder)
    return folder


def variant(source: Path, name: str, files: dict[str, Any]) -> Path:
    """A copy in which each of `files` is removed, replaced by a text, or updated from a dict."""
    folder = shutil.copytree(source, source.with_name(name))
    for file, change in files.items():
        path = folder / file
        if change is None:
            path.unlink()
        elif isinstance(change, str):
            path.write_text(change)
        else:
            path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | change))
    return folder


def tiny_tokenizers() -> Iterator[Path]:
    yield (usual := save_tokenizer("usual"))
    yield (cased := save_tokenizer("cased", do_lower_case=False))
    yield save_tokenizer("cased-without-accents", do_lower_case=False, strip_accents=True)
    yield save_tokenizer("with-accents", strip_accents=False, tokenize_chinese_chars=False)
    yield save_tokenizer("special-as-text", split_special_tokens=True)
    yield (respelt := save_tokenizer("respelt", unk_token="<unk>", cls_token="<s>", sep_token="</s>"))

    config, lines = "tokenizer_config.json", "\n".join(PIECES) + "\n"
    generic = {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True}
    listed = {token.pop("id"): token for token in json.loads((usual / "tokenizer.json").read_text())["added_tokens"]}
    numbered = {token["content"]: at for at, token in listed.items() if at >= len(PIECES)}
    older = {"tokenizer.json": None, "vocab.txt": lines, config: '{"do_lower_case": true}'}
    yield variant(cased, "config-over-normalizer", {config: {"do_lower_case": True}})
    yield variant(cased, "generic-class", {config: generic})
    yield variant(respelt, "generic-respelt", {config: generic})
    yield variant(usual, "stale-vocab", {"vocab.txt": "\n".join(reversed(PIECES))})
    yield variant(usual, "short-decoder", {config: {"added_tokens_decoder": dict(list(listed.items())[:7])}})
    yield variant(
        usual, "decoder", {"tokenizer.json": None, "vocab.txt": lines, config: {"added_tokens_decoder": listed}}
    )
    yield variant(usual, "vocab-alone", older | {"vocab.txt": lines.replace("\n", "\r\n")})
    yield variant(usual, "added-tokens-file", older | {"added_tokens.json": numbered})
    names = {"unk_token": "<unk>", "mask_token": {"content": "[MASK]", "single_word": True, "normalized": False}}
    yield variant(
        usual, "special-map", older | {"special_tokens_map.json": names | {"additional_special_tokens": SPECIAL}}
    )


def tiny_models() -> Iterator[Path]:
    for kind, dtype, shard_size in [
        ("BertModel", torch.float16, "1GB"),
        ("BertForMaskedLM", torch.bfloat16, "1KB"),
        ("BertForTokenClassification", torch.float32, "1GB"),
    ]:
        folder = save_tokenizer(kind)
        getattr(transformers, kind)(tiny_config()).to(dtype).save_pretrained(folder, max_shard_size=shard_size)
        yield folder


def other_families() -> Iterator[Path]:
    """Random models. One has RoBERTa's tokenizer, and two of the ModernBERT's layers see only part of a text."""
    sizes = {
        "vocab_size": tiny_config().vocab_size,
        "hidden_size": 8,
        "num_attention_heads": 2,
        "initializer_range": 0.5,
    }
    sizes |= {"num_hidden_layers": 4, "intermediate_size": 12, "pad_token_id": 0}
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 2)
    roberta = Path(WORK.name, "roberta")
    AutoTokenizer.from_pretrained(BPE_MODELS[0], add_prefix_space=True).save_pretrained(roberta)
    for folder, config in [
        (save_tokenizer("distilbert"), transformers.DistilBertConfig(**sizes, hidden_dim=12)),
        (save_tokenizer("modernbert"), transformers.ModernBertConfig(**sizes, **special, local_attention=4)),
        (roberta, transformers.RobertaConfig(**sizes | {"vocab_size": 50265, "pad_token_id": 1})),
    ]:
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
        yield folder


def check_tiny_models() -> None:
    chance = random.Random(0)
    texts = ODD_TEXTS + ["".join(chance.choices(FRAGMENTS, k=chance.randint(1, 8))) for _ in range(2000)]
    for folder in tiny_tokenizers():
        check_ids(str(folder), texts)
    for model in BPE_MODELS:
        check_ids(model, texts)
    for folder in (*tiny_models(), *other_families()):
        check_states(str(folder), ["The covids [E1] café.", ""])


def check_published(model: str, texts: list[str]) -> None:
    check_states(model, [texts[0], texts[-1][:200], ""])
    check_ids(model, texts + ODD_TEXTS)


def main(corpora: str, *models: str) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    texts = corpus_texts(corpora)
    for model in models:
        check_published(model, texts)
    if not models:
        check_tiny_models()
        check_published(SMALL_MODEL, texts[::10])
        check_ids(CASED_MODEL, texts[1::10] + ODD_TEXTS)
        for model in BPE_MODELS:
            check_ids(model, texts[3::10])
        AutoTokenizer.from_pretrained(UNCASED_MODEL)  # so that Moonfuse reads what transformers cached
        check_ids(UNCASED_MODEL, texts[2::10] + ODD_TEXTS, HF_HUB_OFFLINE="1")
    if problems := huggingface_hub.scan_cache_dir().warnings:
        sys.exit(f"huggingface_hub finds fault with the cache: {problems}")


if __name__ == "__main__":
    with WORK:
        main(*sys.argv[1:])
