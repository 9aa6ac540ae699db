"""A comparison's errors against width and against depth."""

import itertools
from typing import Any

from imrelm.report.text import printable

Result = dict[str, Any]

INCHES = 9, 4.5
_MARKERS = "osD^vP<>X"  # They tell the models apart in print, as the dashes do the peers.
_DASHES = ":", "--", "-."
_MOST_LINEAR = 5  # A larger ratio of errors would flatten the best ones on a linear axis.


def draw_sizes(figure: Any, results: list[Result], label: str, unit: float) -> None:
    """Draw two slices through each network's best result. Other models are level lines."""
    figure.set_layout_engine("constrained")
    by_width, by_depth = figure.subplots(1, 2, sharey=True)
    names = dict.fromkeys(result["method"] for result in results)
    markers, dashes, legend, drawn = itertools.cycle(_MARKERS), itertools.cycle(_DASHES), [], []
    for at, name in enumerate(names):
        own = [result for result in results if result["method"] == name]
        best, colour = min(own, key=lambda result: result["error"]), f"C{at}"
        if not isinstance(best["n_hidden"], int) or best["depth"] is None:
            level = {"color": colour, "linestyle": next(dashes), "linewidth": 1.2}
            by_width.axhline(unit * best["error"], **level)
            legend.append((by_depth.axhline(unit * best["error"], **level), name))
            drawn.append(best)
            continue
        style = {"color": colour, "marker": next(markers), "capsize": 2, "elinewidth": 0.6}
        wide = [result for result in own if result["n_layers"] == best["n_layers"]]
        deep = [result for result in own if result["n_hidden"] == best["n_hidden"]]
        line = _curve(by_width, wide, "n_hidden", unit, style)
        _curve(by_depth, [r for r in deep if r["n_layers"] != "auto"], "depth", unit, style)
        hollow = style | {"markerfacecolor": "white", "markersize": 8}
        _curve(by_depth, [r for r in deep if r["n_layers"] == "auto"], "depth", unit, hollow)
        legend.append((line, f"{name} ({best['n_hidden']} × {best['n_layers']})"))
        drawn += wide + deep

    if widths := sorted({r["n_hidden"] for r in drawn if isinstance(r["n_hidden"], int)}):
        by_width.set_xscale("log")
        by_width.set_xticks(widths, map(str, widths))
        by_width.set_xticks([], minor=True)
    by_depth.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    errors = [result["error"] for result in drawn]
    if 0 < _MOST_LINEAR * min(errors) < max(errors):
        by_width.set_yscale("log", nonpositive="mask")
    chosen = " (hollow: mean chosen)" * any(result["n_layers"] == "auto" for result in drawn)
    by_width.set(xlabel="Nodes in a layer, at the best depth", ylabel=label)
    by_depth.set(xlabel=f"Hidden layers{chosen}, at the best width")
    lines, texts = zip(*legend, strict=True)
    place = {"loc": "outside lower center", "ncols": min(len(lines), 4), "frameon": False}
    for text in figure.legend(
        lines, [f" {printable(text)}" for text in texts], **place
    ).get_texts():
        text.set_parse_math(False)


def _curve(ax: Any, results: list[Result], size: str, unit: float, style: dict[str, Any]) -> Any:
    results = sorted(results, key=lambda result: result[size])
    errors, spreads = ([unit * result[key] for result in results] for key in ("error", "spread"))
    return ax.errorbar([result[size] for result in results], errors, spreads, **style)
