"""What the benchmarks are given, and how they time, print and draw."""

import argparse
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Run(NamedTuple):
    data: Path
    out: Path
    seeds: range
    peer_seeds: range


def parse_arguments(parser: argparse.ArgumentParser, parts: Collection[str], folders: str) -> argparse.Namespace:
    """Add the arguments that every benchmark in parts takes, and parse."""
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help=f"the folder that holds {folders}")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="where curves and caches go")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}. Use: {', '.join(parts)}")
    return given


def seconds_of(work: Callable[..., object], *arguments: Any, **named: Any) -> float:
    started = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - started


def print_table(title: str, columns: Iterable[str], rows: Mapping[str, Iterable[str]]) -> None:
    names = list(columns)
    print(f"\n| {title} | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


Curves = dict[str, tuple[Sequence[float], Sequence[float]]]


def draw(path: Path, panels: Mapping[str, Curves], x_label: str, y_label: str, log_x: bool = False) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(panels), 3.2), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for name, (x, y) in curves.items():
            axes.plot(x, y, label=name, linewidth=1.3)
        axes.set(title=title, xlabel=x_label, ylabel=y_label, xscale="log" if log_x else "linear")
        axes.grid(alpha=0.3)
    figure.axes[0].legend(fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    print(f"\nDrew {path}")
