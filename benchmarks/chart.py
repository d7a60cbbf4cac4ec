"""Draw the results of run.py: python benchmarks/chart.py RESULTS.json PICTURE.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {
    "photos": "36,000 photos",
    "camera": "400 camera JPEGs",
    "png": "5,500 PNG files",
}
# The antialiased script seems to run on one core in every round, so its bar would flatter us.
LEFT_OUT = ("shardwright, 3,600", "other checkout", "antialiased tf.data")


def bars_of(figures: dict[str, dict[str, float]]) -> dict[str, float]:
    """Seconds by tool. One that ran in several ways, as in "tf.data, AUTOTUNE", gets its best."""
    bars: dict[str, float] = {}
    for entry, found in figures.items():
        if entry not in LEFT_OUT:
            tool = entry.partition(",")[0]
            bars[tool] = min(found["fastest"], bars.get(tool, found["fastest"]))
    return bars


def main(results: str, picture: str) -> None:
    found = json.loads(Path(results).read_text())
    shown = {title: bars_of(found[name]) for name, title in TITLES.items() if name in found}
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 9})
    heights = [len(bars) for bars in shown.values()]
    size = (7, 0.28 * sum(heights) + 0.35 * len(heights))
    figure, axes = plt.subplots(
        len(shown), figsize=size, height_ratios=heights, layout="constrained", squeeze=False
    )
    for axis, (title, bars) in zip(axes[:, 0], shown.items(), strict=True):
        ours = bars["shardwright"]
        ordered = dict(sorted(bars.items(), key=lambda bar: -bar[1]))
        colours = ["#1f6feb" if name == "shardwright" else "#afb8c1" for name in ordered]
        drawn = axis.barh(list(ordered), list(ordered.values()), color=colours)
        axis.bar_label(drawn, [f"{s:.1f} s ({s / ours:.1f}x)" for s in ordered.values()], padding=4)
        axis.set_title(title, loc="left", fontweight="bold", fontsize=9)
        axis.set(xticks=[], xlim=(0, 1.25 * max(ordered.values())), frame_on=False)
        axis.tick_params(length=0)
    figure.savefig(picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
