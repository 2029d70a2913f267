"""Measures the figures in the docs, and prints them as tables. Run it with nothing else running."""

import argparse
import os
from pathlib import Path

import alone
import corpora
import races
from common import GRAPHS, print_table

WITHOUT_DATA = (races.training, races.inference, alone.scaling, alone.starts, alone.products)
SECTIONS = {section.__name__: section for section in (*WITHOUT_DATA, corpora.epochs, corpora.scores)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="by default, all that can run")
    names = sorted({*GRAPHS, *(recipe.graph for recipe in corpora.RECIPES)})
    parser.add_argument(
        "--only", action="append", choices=names, metavar="GRAPH", help="just this one; may be repeated"
    )
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the corpora, for epochs and scores")
    parser.add_argument("--bf16", action="store_true", help="race in bfloat16")
    args = parser.parse_args()
    args.graphs = [graph for graph in GRAPHS if not args.only or graph in args.only]
    for name in args.sections:
        graphs = args.graphs if SECTIONS[name] in WITHOUT_DATA else corpora.chosen(args)
        if not graphs or not (args.data or SECTIONS[name] in WITHOUT_DATA):
            parser.error(f"{name} needs --data" if graphs else f"{name} has none of the graphs of --only")
    for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They hold OpenBLAS to older instructions.
        os.environ.pop(setting, None)
    for name in args.sections or [name for name, section in SECTIONS.items() if args.data or section in WITHOUT_DATA]:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
        print_table(SECTIONS[name](args))


if __name__ == "__main__":
    main()
