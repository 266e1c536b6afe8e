"""Join results of devices.py into a table and a plot: python benchmarks/devices_report.py FILES"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from measure import mean_and_spread, print_header, print_row


def by_problem(records):
    """Group records by task and graph. A repeated measurement replaces the earlier one."""
    groups = defaultdict(dict)
    for record in records:
        graph = f"{int(record['graph']):,} nodes" if record["graph"].isdigit() else record["graph"]
        groups[f"{record['task']}, {graph}"][record["contender"], record["hardware"]] = record
    return groups


def print_table(records):
    figures = ("Cold, s", "Warm, s", "Peak, MB", "Accuracy", "NMI", "Agreement")
    print_header("Problem", "Contender", "Hardware", *figures)
    for problem, group in by_problem(records).items():
        for names, record in group.items():
            costs = f"{record['cold_s']:.2f}", f"{record['warm_s']:.2f}", f"{record['peak_mb']:.0f}"
            quality = mean_and_spread(record["scores"]) if "scores" in record else ["", ""]
            print_row(problem, *names, *costs, *quality, record.get("agreement", ""))


def plot(records, path):
    from matplotlib.figure import Figure

    groups = by_problem(records)
    heights = [len(group) + 1 for group in groups.values()]
    figure = Figure(figsize=(11, 0.35 * sum(heights) + 0.5), layout="constrained")
    grid = figure.subplots(len(groups), 2, sharey="row", squeeze=False, height_ratios=heights)
    for row, (problem, group) in zip(grid, groups.items(), strict=True):
        names = [f"{contender} ({hardware})" for contender, hardware in group]
        colors = ["tab:gray" if "PyTorch" in name else "tab:blue" for name in names]
        panels = (("warm_s", "warm seconds", "%.3g"), ("peak_mb", "peak MB", "%.0f"))
        for axes, (key, title, form) in zip(row, panels, strict=True):
            bars = axes.barh(names, [record[key] for record in group.values()], color=colors)
            axes.bar_label(bars, fmt=form, padding=3)
            axes.set_title(f"{problem}: {title}", loc="left", fontsize="medium")
            axes.set_xticks([])
            axes.margins(x=0.12)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        row[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--plot", type=Path, default="devices.png")
    options = parser.parse_args()
    records = [json.loads(line) for file in options.files for line in file.read_text().splitlines()]
    print_table(records)
    plot(records, options.plot)


if __name__ == "__main__":
    main()
