"""Draw the results of run.py: python benchmarks/chart.py RESULTS.json PICTURE.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {
    "photos": "36,000 photos",
    "camera": "400 camera JPEGs",
    "big_table": "CSV, 5 million rows",
    "mnist": "MNIST",
}


def main(results: str, picture: str) -> None:
    found = json.loads(Path(results).read_text())
    shown = {
        title: {entry: r["seconds"] for entry, r in found[name].items() if "," not in entry}
        for name, title in TITLES.items()
        if name in found
    }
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
