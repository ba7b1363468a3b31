"""The results, as a Markdown table and as a plot."""

from pathlib import Path

from benchmarks.measure import Failure, Result, Timing

HEADER = (
    "| Work | Threads | samebits | Fastest peer | Speed | Of the limit | Target |\n"
    "|---|--:|--:|---|--:|--:|---|"
)


def duration(timing: Timing) -> str:
    """The median, and half the distance between the quartiles."""
    seconds = timing.median
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit} ±{timing.spread / 2:.0%}".replace("1e+03", "1000")


def line(result: Result | Failure) -> str:
    """One line of the table."""
    if isinstance(result, Failure):
        return f"| {result.name} | {result.threads} | **failed** | | | | {result.cause} |"
    peer = result.peers[result.fastest_peer]
    cells = [
        result.name,
        str(result.threads),
        duration(result.ours),
        f"{result.fastest_peer} {duration(peer)}",
        f"{result.ratio:.2f}×",
        "" if result.share is None else f"{result.share:.0%}",
        result.target + ("" if result.met else " **missed**"),
    ]
    return f"| {' | '.join(cells)} |"


def plot(results: list[Result], title: str, path: Path) -> None:
    """Draws each row's speed over its fastest peer's, with a marker for each thread count."""
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(result.name for result in results))
    figure = Figure(figsize=(9, 1.4 + 0.16 * len(names)), layout="constrained")
    axes = figure.subplots()
    for threads, marker in zip(sorted({r.threads for r in results}), "oxs^v", strict=False):
        some = [r for r in results if r.threads == threads]
        places = [names.index(r.name) for r in some]
        axes.plot(
            [r.ratio for r in some], places, marker, markersize=4, label=f"threads: {threads}"
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.tick_params(labeltop=True)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set_ylim(len(names), -1)
    axes.set_xlabel("Speed over the fastest peer's. Left of the line is a loss.")
    axes.set_title(title, fontsize=9)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)
