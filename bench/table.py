"""Turns samples into the table of results, for a terminal and for Markdown."""

from collections.abc import Iterator
from statistics import quantiles

from rows import SECTIONS, Row, slower_calls
from sides import Samples

HEADINGS = ["work", "baseline", "vramkeeper", "result", "spread", "target", "met"]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


def amount(value: float, unit: str) -> str:
    if unit == "size":
        return f"{figure(value / 2**20)} MiB" if value >= 2**20 else f"{figure(value)} B"
    return f"{figure(value / 1e3)} ms" if abs(value) >= 1e3 else f"{figure(value)} µs"


def comparison(ours: float, base: float, unit: str) -> str:
    if unit == "size":
        return f"{ours / base:.1%}"
    if unit == "cpu":
        return f"{figure(ours / base)}× as much"
    if unit == "added":
        return ("+" if ours >= base else "") + amount(ours - base, unit)
    if ours * 1.1 <= base:
        return f"{figure(base / ours)}× faster"
    return f"{figure(ours / base)}× slower" if ours >= 1.5 * base else f"{ours / base - 1:+.1%}"


def spread(ours: list[float], base: list[float]) -> str:
    """Half the interquartile range of the ratio between the two sides in the same round."""
    ratios = [mine / theirs for mine, theirs in zip(ours, base, strict=False)]
    if len(ratios) < 3:
        return ""
    low, middle, high = quantiles(ratios, method="inclusive")
    return f"±{(high - low) / 2 / middle:.1%}"


def cells(row: Row, samples: Samples) -> list[str] | None:
    """A row's text, or `None` if its part was not run."""
    ours = samples.get(row.measure, {}).get(row.side)
    base = samples.get(row.against_measure or row.measure, {}).get(row.against or row.side)
    if not ours or not base:
        return None
    mine, theirs = row.figure(ours), row.figure(base)
    text = [row.work, "", amount(mine, row.unit), "", "", "", ""]
    if row.against:
        text[1] = amount(theirs, row.unit)
    if row.against and all(base):
        text[3:5] = comparison(mine, theirs, row.unit), spread(ours, base)
    if row.target:
        text[5:] = row.target.text, "yes" if row.target.holds(mine, theirs) else "NO"
    return text


def sections(samples: Samples) -> Iterator[tuple[str, list[list[str]]]]:
    calls = {"Calls that are over 5% slower than the driver's own": slower_calls(samples)}
    for title, rows in (SECTIONS | calls).items():
        if lines := [line for row in rows if (line := cells(row, samples))]:
            yield title, lines


def plain(samples: Samples) -> str:
    found = list(sections(samples))
    every = [HEADINGS, *(line for _, lines in found for line in lines)]
    widths = [max(map(len, column)) for column in zip(*every, strict=True)]

    def aligned(line: list[str]) -> str:
        padded = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        return ("  " + "  ".join(padded)).rstrip()

    text = [aligned(HEADINGS)]
    for title, lines in found:
        text += [title, *map(aligned, lines)]
    return "\n".join(text)


def markdown(samples: Samples) -> str:
    text = []
    for title, lines in sections(samples):
        grid = [HEADINGS, ["---", "--:", "--:", "--:", "--:", "---", "---"], *lines]
        text += [f"### {title}", "", *(f"| {' | '.join(line)} |" for line in grid), ""]
    return "\n".join(text)
