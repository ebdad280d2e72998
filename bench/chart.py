"""Draws each workload's speed against the bare driver as an SVG, on a logarithmic scale."""

import math
from html import escape

from rows import SECTIONS, Row
from sides import Samples
from table import figure

WIDTH, ORIGIN, RIGHT, TOP, LINE = 860, 350, 790, 74, 17
OURS, PEER, FAINT = "#1a7f5a", "#a9b1bb", "#59636e"


def speeds(row: Row, samples: Samples) -> list[tuple[float, str]]:
    """A row's bars: how many times the bare driver's speed, and the colour."""
    sides = samples.get(row.measure, {})
    if row.side not in sides or row.against not in sides:
        return []
    bars = ((row.side, OURS), ("rmm", PEER))
    base = row.figure(sides[row.against])
    return [(base / row.figure(sides[side]), colour) for side, colour in bars if side in sides]


def label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="13" fill="{colour}"/>'


def draw(samples: Samples, hardware: str) -> str:
    groups = {
        title: [(row.work, bars) for row in rows if row.charted and (bars := speeds(row, samples))]
        for title, rows in SECTIONS.items()
    }
    every = [speed for rows in groups.values() for _, bars in rows for speed, _ in bars]
    decades = math.log10(max([10, *every]))

    def place(speed: float) -> float:
        return ORIGIN + (RIGHT - ORIGIN) * math.log10(speed) / decades

    shapes, y = [], TOP
    for title, rows in groups.items():
        if rows:
            shapes.append(label(16, y + 16, title.partition(",")[0], 'font-weight="bold"'))
            y += LINE + 7
        for work, bars in rows:
            shapes.append(label(28, y + 11, work))
            for speed, colour in bars:
                left, right = sorted((ORIGIN, place(speed)))
                shapes.append(bar(left, y, max(right - left, 1), colour))
                text = f"{speed:.2f}×" if speed < 1 else f"{figure(speed)}×"
                shapes.append(label(right + 6, y + 11, text))
                y += LINE - 2
            y += 6
    grid = []
    for power in range(int(decades) + 1):
        x = place(10**power)
        grid.append(f'<path d="M{x:.1f} {TOP}V{y}" stroke="{"#e3e7eb" if power else FAINT}"/>')
        grid.append(label(x, y + 16, f"{10**power:,}×", f'text-anchor="middle" fill="{FAINT}"'))
    heading = [
        label(
            16,
            26,
            "Speed against the bare CUDA driver",
            'font-size="17" font-weight="bold"',
        ),
        label(16, 46, hardware, f'fill="{FAINT}"'),
        bar(ORIGIN, 56, 13, OURS) + label(ORIGIN + 19, 67, "vramkeeper, program unchanged"),
        bar(ORIGIN + 250, 56, 13, PEER) + label(ORIGIN + 269, 67, "RMM's pool, source changed"),
    ]
    frame = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 30}" width="{WIDTH}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">'
        '<rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([frame, *heading, *grid, *shapes, "</svg>", ""])
