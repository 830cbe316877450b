"""Draws each row's ratio as a bar, with a mark at its goal."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

MET, MISSED = "#2f6fb3", "#d9822b"


def draw_chart(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(8, 1 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names, ratios = [row["name"] for row in rows], [row["ratio"] for row in rows]
    # The bars grow from 1, where oprack and the peer are equal.
    colours = [MET if row["meets_target"] else MISSED for row in rows]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    goals = [row["target_ratio"] for row in rows]
    axes.plot(goals, names, "|", color="black", markersize=11, label="goal")
    for name, ratio, goal in zip(names, ratios, goals, strict=True):
        axes.text(max(ratio, goal, 1) * 1.03, name, f"{ratio:.2f}x", va="center", fontsize=8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.8, *ratios) * 0.95, max(*ratios, *goals) * 1.35)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed over the fastest peer's (orange: short of the goal)")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    path.parent.mkdir(exist_ok=True)
    # These settings keep the file small and reproducible.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "oprack"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
