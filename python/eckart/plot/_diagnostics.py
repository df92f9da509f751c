"""Plots of which rows are unusual."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from .._arguments import Array, whole_number
from .._monitor import Monitor
from .._robust import RobustFit
from ._callouts import callouts
from ._canvas import ALARM, GUIDE, axes, legend, literal, shortened
from ._points import dots

STATISTICS = {"t2": ("T²", "C0"), "q": ("Q", "C1")}
LONGEST_LINE = 5000
# Peaks this far above the limit would flatten it on a linear scale.
STEEP = 10


def outlier_map(fit: RobustFit, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Each row's distance within the subspace against its distance from it, with both cut-offs.

    Args:
        fit: The result of `robust_pca`.
        top: How many of the farthest outliers to name, by their pandas index or position.
    """
    if not isinstance(fit, RobustFit):
        raise TypeError(f"expected the result of robust_pca, not {type(fit).__name__}")
    points = np.column_stack([fit.score_distances, fit.orthogonal_distances]).astype(np.float64)
    flagged, cutoffs = np.asarray(fit.outliers), [fit.score_cutoff, fit.orthogonal_cutoff]
    extent = np.maximum(points.max(axis=0), cutoffs)
    extent[extent == 0] = 1
    outliers = np.flatnonzero(flagged)
    farthest = np.argsort(-np.hypot(*(points[outliers] / extent).T), kind="stable")
    named = outliers[farthest[: whole_number("top", top)]]

    ax = axes(ax, stretch=(1.2, 1))
    for rows, name, colour, marker in (
        (~flagged, "Regular", "C0", "o"),
        (flagged, "Outlying", ALARM, "D"),
    ):
        x, y = points[rows].T
        ax.scatter(x, y, color=colour, marker=marker, label=f"{name} ({len(x):,})", **dots(len(x)))
    ax.axvline(cutoffs[0], label="Cut-offs", **GUIDE)
    ax.axhline(cutoffs[1], **GUIDE)
    ax.update_datalim(np.array([(0, 0), extent]))
    ax.set_xlabel("Score distance (within the subspace)")
    ax.set_ylabel("Orthogonal distance (from the subspace)")
    legend(ax)
    index = _index(fit.outliers, len(points))
    callouts(ax, [shortened(name) for name in _names(index[named])], points[named])
    return ax


def control_chart(
    monitor: Monitor,
    X: object,
    *,
    statistic: Literal["both", "t2", "q"] = "both",
    ax: Axes | None = None,
) -> Axes:
    """The monitor's statistics for the rows of `X` in order, with their limits and alarms.

    Args:
        statistic: One statistic in its own units, or both as multiples of their limits.
    """
    if not isinstance(monitor, Monitor):
        raise TypeError(f"expected a Monitor, not {type(monitor).__name__}")
    if statistic not in ("both", *STATISTICS):
        raise ValueError(f"statistic must be 'both', 't2' or 'q', not {statistic!r}")
    check, both = monitor.check(X), statistic == "both"
    times, timeline = _timeline(check.q)

    ax = axes(ax, stretch=(1.4, 0.9))
    peak = 0.0
    for key in STATISTICS if both else [statistic]:
        values, limits, raised = (
            np.atleast_1d(getattr(check, key + part)) for part in ("", "_limit", "_alarm")
        )
        ratios = np.divide(values, limits, out=np.full(len(values), np.nan), where=limits > 0)
        peak = max(peak, np.nanmax(ratios, initial=0))
        _trace(ax, times, ratios if both else values, raised, *STATISTICS[key])
    if both:
        limits = np.ones(len(times))
    ax.step(times, limits, where="mid", label="Limit", zorder=4, **GUIDE)

    if peak > STEEP:
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(ax.get_ylim()[0], limits.max() / 100))
    name = "Multiple of the limit" if statistic == "both" else STATISTICS[statistic][0]
    ax.set(ylabel=name, xmargin=0.01)
    ax.set_xlabel(timeline, **literal([timeline]))
    if times.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    legend(ax)
    return ax


def _trace(ax: Axes, times: Array, heights: Array, raised: Array, name: str, colour: str) -> None:
    style, count = dots(len(times)), int(raised.sum())
    label = f"{name}: {count:,} alarm{'' if count == 1 else 's'}"
    if 1 < len(times) <= LONGEST_LINE:
        ax.plot(times, heights, color=colour, linewidth=0.8, alpha=0.75, label=label)
        ax.scatter(times[raised], heights[raised], style["s"], color=colour, linewidths=0)
    else:  # a long jagged line is slow to draw, and solid ink
        ax.scatter(times, heights, color=colour, label=label, **style)


def _timeline(values: Any) -> tuple[Array, str]:
    """The pandas index if it is ascending numbers or dates, or else positions, and their name."""
    index = _index(values, np.size(values))
    if getattr(index, "tz", None) is not None:
        index = index.tz_localize(None)  # the times that the clock on the wall showed
    times = np.asarray(index)
    if times.dtype.kind not in "fiuM" or not (times[:-1] <= times[1:]).all():
        return np.arange(len(times)), "Row"
    name = getattr(index, "name", None) or ("Time" if times.dtype.kind == "M" else "Row")
    return times, shortened(name)


def _names(index: Any) -> Any:
    """The entries of an index. Its dates lose the time of day if none of them has one."""
    return index.astype(str) if index.dtype.kind == "M" else index


def _index(values: Any, count: int) -> Any:
    """What the rows of a pandas series are called, or else their positions."""
    return getattr(values, "index", np.arange(count))
