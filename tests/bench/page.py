"""The figures as text, and their place in docs/performance.md."""

import os
import platform
import re
import time
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/performance.md"
TIMES = "\N{MULTIPLICATION SIGN}"
COLUMNS = ("measured", "floor", "over floor", "goal", "calls", "CPU", "stand-in CPU", "peak")


def _suffix(unit):
    return TIMES if unit == "times" else f" {unit}"


def amount(value, unit):
    if value is None:
        return ""
    return f"{value:,.{1 if value < (100 if unit == 'times' else 10) else 0}f}" + _suffix(unit)


def goal(figure):
    row = figure.row
    if row.near_floor:
        text = f"≤ {row.near_floor:g}{TIMES}"
    else:
        text = f"≤ {row.at_most:,}{_suffix(row.unit)}" if row.at_most else ""
    return text if figure.is_met else f"{text} MISSED"


def cells(figure):
    """One for each of COLUMNS. The last four explain a time, so only a time has them."""
    row, sample = figure.row, figure.sample
    figures = [
        amount(figure.value, row.unit),
        amount(row.floor, "ms"),
        amount(figure.over_floor, "times"),
        goal(figure),
    ]
    causes = [f"{sample.calls.total():,}", amount(sample.cpu_ms, "ms"), amount(sample.standin_ms, "ms")]
    causes.append(amount(sample.peak_mb or None, "MB"))
    return [*figures, *(causes if row.unit == "ms" else [""] * len(causes))]


def line(name, texts):
    """A row of the table in the terminal."""
    padded = (text.rjust(max(len(column), 11)) for column, text in zip(COLUMNS, texts, strict=True))
    return f"{name.replace('`', ''):52}{' '.join(padded)}".rstrip()


def markdown(header, rows):
    """Text in the first column and figures in the rest. A column with nothing in it is left out."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    header, *rows = zip(*columns, strict=True)
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def table(figures):
    return markdown(("", *COLUMNS), [(figure.row.name, *cells(figure)) for figure in figures])


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Measured on {time.strftime('%F', time.gmtime())}: {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, {gibibytes:.0f} GiB, Python {platform.python_version()}, "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )


def rewrite(blocks):
    """Replaces what stands between `<!-- NAME -->` and `<!-- /NAME -->`, for each name in `blocks`."""
    text = PAGE.read_text(encoding="utf-8")
    for name, block in blocks.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        if opening not in text or closing not in text:
            raise SystemExit(f"{PAGE} lacks {opening} or {closing}, so nothing was written")
        text = f"{text[: text.index(opening)]}{opening}\n\n{block}\n\n{text[text.index(closing) :]}"
    PAGE.write_text(text, encoding="utf-8")
