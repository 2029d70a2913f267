"""Measures the figures in the docs, and prints them as tables. Run it with nothing else running."""

import argparse
from pathlib import Path

import alone
import corpora
import races
from chart import chart
from common import GRAPHS, ROOT, print_table
from experiments import EXPERIMENTS, SYSTEMS
from timing import unpin_openblas
from twins.cases import CASES

WITHOUT_DATA = (races.training, races.inference, races.zoo, alone.scaling, alone.starts, alone.products)
WITH_DATA = (corpora.epochs, corpora.scores)
SECTIONS = {section.__name__: section for section in (*WITHOUT_DATA, *WITH_DATA, chart)}


def make_parser() -> argparse.ArgumentParser:
    listing = f"Sections: {', '.join(SECTIONS)}. Names of scores: {', '.join(EXPERIMENTS)}."
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog=listing)
    add, graphs = parser.add_argument, sorted({*GRAPHS, *CASES, *(each.graph for each in EXPERIMENTS.values())})
    add("words", nargs="*", metavar="SECTION", help="by default, all that can measure. Names may follow `scores`")
    add("--only", action="append", choices=graphs, metavar="GRAPH", help="just this one; may be repeated")
    add("--data", type=Path, metavar="FOLDER", help="the corpora, for epochs and scores")
    add("--threads", type=int, default=2, metavar="N", help="for epochs and scores (default 2)")
    add("--seed", type=int, action="append", metavar="N", help="score just this one; may be repeated")
    add("--results", type=Path, default=ROOT / "build/scores", metavar="FOLDER", help="keeps finished runs' scores")
    add("--races", type=int, default=3, metavar="N", help="for each model of the zoo (default 3)")
    add("--bf16", action="store_true", help="race in bfloat16, for training and inference")
    return parser


def has_graphs(section: str, args: argparse.Namespace) -> bool:
    """Whether --only leaves it something to do."""
    if SECTIONS[section] in WITH_DATA:
        return bool(corpora.chosen(SYSTEMS if section == "epochs" else list(EXPERIMENTS.values()), args))
    return section == "chart" or bool(args.models if section == "zoo" else args.graphs)


def default_sections(args: argparse.Namespace) -> list[str]:
    names = [section.__name__ for section in (*WITHOUT_DATA, *(WITH_DATA if args.data else ()))]
    return [name for name in names if has_graphs(name, args) and not (name == "zoo" and args.bf16)]


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    args = parser.parse_intermixed_args()
    args.sections = [word for word in args.words if word in SECTIONS]
    args.names = [word for word in args.words if word not in SECTIONS]
    args.graphs = [graph for graph in GRAPHS if not args.only or graph in args.only]
    args.models = [model for model in CASES if not args.only or model in args.only]
    if args.races < 1:
        parser.error("--races must be at least 1")
    if args.bf16 and "zoo" in args.sections:
        parser.error("the zoo races only in float32")
    for name in args.names:
        if name not in EXPERIMENTS or "scores" not in args.sections:
            parser.error(f"{name} is neither a section nor a name after `scores`. {parser.epilog}")
    for name in args.sections:
        if not has_graphs(name, args):
            parser.error(f"{name} has none of the graphs of --only")
        if SECTIONS[name] in WITH_DATA and not args.data:
            parser.error(f"{name} needs --data")
    args.sections = args.sections or default_sections(args)
    if not args.sections:
        parser.error("no section can run the graphs of --only with these flags; epochs and scores need --data")
    return args


def main() -> None:
    args = parse_arguments()
    unpin_openblas()
    for name in args.sections:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
        print_table(SECTIONS[name](args))


if __name__ == "__main__":
    main()
