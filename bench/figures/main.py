"""Measures the figures in the docs, and prints them as tables. Run it with nothing else running."""

import argparse
import os
from pathlib import Path

import alone
import corpora
import races
from common import GRAPHS, ROOT, print_table
from experiments import EXPERIMENTS, SYSTEMS

WITHOUT_DATA = (races.training, races.inference, alone.scaling, alone.starts, alone.products)
SECTIONS = {section.__name__: section for section in (*WITHOUT_DATA, corpora.epochs, corpora.scores)}


def make_parser() -> argparse.ArgumentParser:
    listing = f"Sections: {', '.join(SECTIONS)}. Names of scores: {', '.join(EXPERIMENTS)}."
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog=listing)
    add, graphs = parser.add_argument, sorted({*GRAPHS, *(each.graph for each in EXPERIMENTS.values())})
    add("words", nargs="*", metavar="SECTION", help="by default, all that can run. Names may follow `scores`")
    add("--only", action="append", choices=graphs, metavar="GRAPH", help="just this one; may be repeated")
    add("--data", type=Path, metavar="FOLDER", help="the corpora, for epochs and scores")
    add("--threads", type=int, default=2, metavar="N", help="for epochs and scores (default 2)")
    add("--seed", type=int, action="append", metavar="N", help="score just this one; may be repeated")
    add("--results", type=Path, default=ROOT / "build/scores", metavar="FOLDER", help="keeps finished runs' scores")
    add("--bf16", action="store_true", help="race in bfloat16")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    args = parser.parse_intermixed_args()
    args.sections = [word for word in args.words if word in SECTIONS]
    args.names = [word for word in args.words if word not in SECTIONS]
    args.graphs = [graph for graph in GRAPHS if not args.only or graph in args.only]
    for name in args.names:
        if name not in EXPERIMENTS or "scores" not in args.sections:
            parser.error(f"{name} is neither a section nor a name after `scores`. {parser.epilog}")
    for name in args.sections:
        trained = SYSTEMS if SECTIONS[name] is corpora.epochs else list(EXPERIMENTS.values())
        graphs = args.graphs if SECTIONS[name] in WITHOUT_DATA else corpora.chosen(trained, args)
        if not graphs or not (args.data or SECTIONS[name] in WITHOUT_DATA):
            parser.error(f"{name} needs --data" if graphs else f"{name} has none of the graphs of --only")
    return args


def main() -> None:
    args = parse_arguments()
    for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They hold OpenBLAS to older instructions.
        os.environ.pop(setting, None)
    for name in args.sections or [name for name, section in SECTIONS.items() if args.data or section in WITHOUT_DATA]:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
        print_table(SECTIONS[name](args))


if __name__ == "__main__":
    main()
