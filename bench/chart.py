#!/usr/bin/env python3
"""Turns the output of peers/compare.py into the chart and the table of docs/performance.md.

bench/chart.py CHART.svg < output > table.md
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

Cells = dict[tuple[str, str, int], float]  # distance, collective, bytes
COLOURS = {"near": "#2a6fb0", "far": "#d9822b"}
WIDTH, HEIGHT, LEFT, BASE, PIXELS_A_FOLD = 720, 300, 50, 250, 55


def read_cells() -> Cells:
    rows = (line.split() for line in sys.stdin)
    return {(row[0], row[1], max(int(row[2]), 8)): float(row[7]) for row in rows if len(row) == 8 and row[0] in COLOURS}


def distances_in(cells: Cells) -> list[str]:
    return [name for name in COLOURS if any(cell[0] == name for cell in cells)]


def size_name(size: int) -> str:
    return f"{size >> 20} MiB" if size >> 20 else f"{size >> 10} KiB" if size >> 10 else f"{size} B"


def label(x: float, y: float, text: str, colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="middle" fill="{colour}">{text}</text>'


def draw(cells: Cells, sizes: list[int]) -> str:
    speedups: dict[tuple[str, int], list[float]] = defaultdict(list)
    for (distance, _, size), speedup in cells.items():
        speedups[distance, size].append(speedup)
    distances = distances_in(cells)
    parts = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        label(WIDTH / 2, 18, "Speed-up over the fastest MPI: geometric mean of the collectives, two ranks"),
    ]
    for fold in (1, 2, 3):
        y = BASE - fold * PIXELS_A_FOLD
        parts += [f'<path d="M{LEFT} {y}H{WIDTH - 10}" stroke="#ccc"/>', label(LEFT - 18, y + 4, f"{fold}x")]
    pitch = (WIDTH - LEFT - 10) / len(sizes)
    for column, size in enumerate(sizes):
        middle = LEFT + (column + 0.5) * pitch
        parts.append(label(middle, BASE + 18, size_name(size)))
        for side, distance in enumerate(distances):
            if speedups[distance, size]:
                mean = geometric_mean(speedups[distance, size])
                x, height = middle + 30 * side - 15 * len(distances), mean * PIXELS_A_FOLD
                parts += [
                    f'<path d="M{x:.0f} {BASE}v{-height:.0f}h28V{BASE}z" fill="{COLOURS[distance]}"/>',
                    label(x + 14, BASE - height - 4, f"{mean:.1f}"),
                ]
    parts += [
        label(WIDTH / 2 + 60 * side - 30, HEIGHT - 10, name, COLOURS[name]) for side, name in enumerate(distances)
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="13">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def entry(cells: Cells, collective: str, size: int) -> str:
    values = [cells.get((distance, collective, size)) for distance in distances_in(cells)]
    texts = ["-" if value is None else f"**{value:.2f}**" if value < 1 else f"{value:.1f}" for value in values]
    return " / ".join(texts) if any(values) else ""


def main() -> None:
    cells = read_cells()
    sizes = sorted({size for _, _, size in cells})
    Path(sys.argv[1]).write_text(draw(cells, sizes))
    print("| |", " | ".join(map(size_name, sizes)), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for collective in sorted({name for _, name, _ in cells}):
        print("|", collective, "|", " | ".join(entry(cells, collective, size) for size in sizes), "|")


if __name__ == "__main__":
    main()
