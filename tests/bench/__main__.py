"""Times the release binaries on simulated AWS, beside their floors. Exits 1 if a goal is missed."""

import argparse
import sys
from pathlib import Path

from standin.world import Unmet

from . import cost, page, shapes
from .commands import COMMANDS
from .folders import FOLDERS, TENFOLD
from .guard import GOALS, LIMITS, SHAPES
from .readers import CLI, FUNCTION
from .rig import Subject

TABLES = {
    "goals": GOALS,
    "shapes": SHAPES,
    "limits": LIMITS,
    "cli": CLI,
    "folders": FOLDERS,
    "function": FUNCTION,
    "commands": COMMANDS,
    "tenfold": TENFOLD,
}


def arguments():
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        help=f"run only rows with one of these in their name, or these tables: {', '.join(TABLES)}, cost",
    )
    parser.add_argument(
        "--bin", type=Path, default="target/release", help="the binaries' folder (default: %(default)s)"
    )
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--write", action="store_true", help="put each table that ran in full in docs/performance.md")
    purpose.add_argument(
        "--small", action="store_true", help="only check the answers, at a hundredth of the large sizes"
    )
    options = parser.parse_args()
    shapes.is_small = options.small
    subject = Subject.built_in(options.bin.resolve())
    for binary in (*subject.handler, *subject.cli):
        if not Path(binary).is_file():
            parser.error(f"there is no {binary}")
    words = [word.lower() for word in options.words]
    for word in words:
        if word != "cost" and not any(pick(name, [word]) for name in TABLES):
            parser.error(f"no row or table has {word!r} in its name")
    return subject, words, options.write


def pick(table, words):
    if table == "tenfold":
        return TENFOLD if table in words else []
    if not words or table in words:
        return TABLES[table]
    return [row for row in TABLES[table] if any(word in row.name.replace("`", "").lower() for word in words)]


def take(rows, subject, problems):
    """Gives the figures of the rows whose answers were right."""
    figures = []
    for row in rows:
        try:
            figure = row.take(subject)
        except Unmet as unmet:
            problems.append(f"failed: {row.name}: {unmet!s:.400}")
            print(problems[-1], flush=True)
            continue
        figures.append(figure)
        print(page.line(row.name, page.cells(figure)), flush=True)
        if not figure.is_met and not shapes.is_small:
            problems.append(f"missed: {row.name}")
    return figures


def main():
    subject, words, writes = arguments()
    build = Path(subject.cli[0]).parent.name
    blocks, problems = {"machine": f"{page.machine()} The binaries are the {build} build."}, []
    print(blocks["machine"])
    for name, table in TABLES.items():
        if rows := pick(name, words):
            print("\n" + page.line(name.upper(), page.COLUMNS), flush=True)
            if len(figures := take(rows, subject, problems)) == len(table) and table is not TENFOLD:
                blocks[name] = page.table(figures)
    if not words or "cost" in words:
        try:
            blocks["cost"] = cost.describe(cost.count(subject))
            print("\n" + blocks["cost"])
        except Unmet as unmet:
            problems.append(f"failed: cost: {unmet}")
    if writes and len(blocks) == 1:
        problems.append("no table ran in full, so nothing was written")
    elif writes:
        page.rewrite(blocks)
        print(f"\nrewrote in {page.PAGE.name}: {', '.join(blocks)}")
    print("\n" + ("\n".join(problems) or ("every answer is right" if shapes.is_small else "every goal is met")))
    return bool(problems)


sys.exit(main())
