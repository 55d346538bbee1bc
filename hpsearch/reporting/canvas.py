"""The shared figure style, axis helpers and saving of figures."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from hpsearch._utils.files import write_atomically
from hpsearch.analysis.overflow import MAX_MAGNITUDE
from hpsearch.samplers import SAMPLERS

# Okabe and Ito's palette, which color-blind readers can distinguish.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"]
GRAY = "#999999"
GROUP_COLORS = {"refined": COLORS[2]} | {
    spec.display_name: color
    for spec, color in zip(SAMPLERS.values(), cycle([COLORS[1], COLORS[0], *COLORS[3:]]))
}
STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={COLORS})",
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.dpi": 130,
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the viewer's fonts draw the text, in any script
    "svg.hashsalt": "hpsearch",
    "text.parse_math": False,  # a label's dollar signs are not TeX
}


class Margins(NamedTuple):
    """In inches. Matplotlib's automatic layout would double the rendering time."""

    left: float = 0.95
    right: float = 0.15
    bottom: float = 0.55
    top: float = 0.35


DEFAULT_MARGINS = Margins()


def mask_undrawable(values: ArrayLike) -> np.ndarray:
    """NaN, which matplotlib omits, in place of values that would overflow an axis."""
    array = np.asarray(values, float)
    return np.where(np.abs(array) <= MAX_MAGNITUDE, array, np.nan)


def is_drawable(value: float) -> bool:
    return abs(value) <= MAX_MAGNITUDE


def estimate_text_width(labels: Iterable[str]) -> float:
    """The approximate width of the longest line of `labels`, in inches."""
    lines = [line for label in labels for line in label.splitlines()]
    wide = ([east_asian_width(character) == "W" for character in line] for line in lines)
    return 0.08 * max((len(flags) + sum(flags) for flags in wide), default=0)


@contextmanager
def open_figure(
    path: Path, width: float, height: float, *, margins: Margins | None = None
) -> Iterator[Figure]:
    """Yield a figure and save it, as PNG or SVG by the suffix. Use SVG for users' text."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), layout=None if margins else "constrained")
        if margins:
            left, right, bottom, top = margins
            box = left / width, bottom / height, 1 - right / width, 1 - top / height
            figure.subplots_adjust(*box, wspace=0.08)
        FigureCanvasAgg(figure)
        yield figure
        options: Any = {"pil_kwargs": {"compress_level": 3}}
        if path.suffix == ".svg":
            options = {"metadata": {"Date": None, "Creator": None}}
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, format=path.suffix[1:], **options)


@contextmanager
def open_axes(
    path: Path, height: float = 3.5, margins: Margins = DEFAULT_MARGINS
) -> Iterator[Axes]:
    """A figure of one panel, half as wide as the page."""
    with open_figure(path, 5.2, height, margins=margins) as figure:
        yield figure.subplots()


def add_top_legend(axes: Axes, columns: int = 2) -> None:
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=columns, columnspacing=1.2)


def draw_median_band(axes: Axes, x: Any, runs: np.ndarray, label: str, **line_style: Any) -> None:
    """The median of `runs` (runs, points), over a band from the lowest to the highest."""
    (median_line,) = axes.plot(x, np.median(runs, axis=0), label=label, **line_style)
    if len(runs) > 1:
        step: Any = "post" if "drawstyle" in line_style else None
        low, high = runs.min(axis=0), runs.max(axis=0)
        axes.fill_between(x, low, high, color=median_line.get_color(), alpha=0.15, lw=0, step=step)


def _format_tick(value: float, _position: int) -> str:
    text = f"{value:g}" if 0.01 <= value < 1e4 else f"{value:.0e}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def set_log_scale(axis: Any) -> None:
    """Use plain tick labels, because the default ones need the TeX parser."""
    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
    low, high = axis.get_view_interval()
    axis.set_major_locator(
        mpl.ticker.LogLocator(subs=(1,) if high > 50 * low else (1, 2, 5), numticks=7)
    )
    axis.set_major_formatter(_format_tick)
    axis.set_minor_locator(mpl.ticker.NullLocator())


def compute_score_limits(curves: list[np.ndarray], *, is_share: bool) -> tuple[float, float]:
    """Y limits for the last 80% of `curves` (best first), since early steps can be outliers."""
    tails = []
    for curve in map(mask_undrawable, curves):
        for part in (curve[..., curve.shape[-1] // 5 :], curve):
            if len(drawable := part[~np.isnan(part)]):
                tails.append(drawable)
                break
    if not tails:
        return 0.0, 1.0
    margins = np.array([-0.1, 0.1]) * np.ptp(tails[0])
    low, high = np.quantile(np.concatenate(tails), [0.02, 0.98]) + margins
    low, high = min(low, tails[0].min()), max(high, tails[0].max())
    if high - low <= 1e-12 * abs(high):
        padding = max(0.01, 1e-6 * abs(high))
        low, high = low - padding, high + padding
    if min(tail.min() for tail in tails) >= 0:
        low = max(low, 0.0)
    if not is_share:
        return float(low), float(high)
    return (0.0, 1.0) if high - low > 0.5 else (float(low), min(1.0, float(high)))
