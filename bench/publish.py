#!/usr/bin/env python3
"""Rewrites the tables of docs/performance.md and the chart beside it from a run's results."""

import argparse
import sys
from pathlib import Path

import chart
import table
from results import Results

BENCH = Path(__file__).resolve().parent
PUBLISHED = BENCH / "results.json"
PAGE = BENCH.parent / "docs/performance.md"
CHART = PAGE.with_suffix(".svg")
BEGIN, END = "<!-- bench/publish.py writes from here -->", "<!-- to here -->"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=PUBLISHED)
    parser.add_argument("--check", action="store_true", help="only say whether the docs match")
    options = parser.parse_args()
    results = Results.load(options.results)

    before, begun, rest = PAGE.read_text("utf-8").partition(BEGIN)
    _, ended, after = rest.partition(END)
    if not (begun and ended):
        sys.exit(f"{PAGE} has lost a marker; put back `{BEGIN}` and `{END}`")
    tables = f"\n\nHardware: {results.hardware}.\n\n{table.markdown(results.samples)}\n"
    files = {
        PAGE: before + BEGIN + tables + END + after,
        CHART: chart.draw(results.samples, results.hardware),
    }
    for path, text in files.items():
        if not options.check:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"{path} does not match {options.results}; run bench/publish.py")
    if not options.check:
        results.save(PUBLISHED)


if __name__ == "__main__":
    main()
