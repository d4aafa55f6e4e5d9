"""Matplotlib figures of a model and of a comparison. They are made without pyplot: keep one with `savefig`."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..evaluation.compare import Score
from ..model.forward import ForwardModel
from ..model.response import linear_to_srgb
from .diagnostics import coverage, displacements, kernel_grid, shares, zoned_frames

WIDTH = 10  # inches
PANELS_ACROSS = 6
KERNEL_GAMMA = 0.6  # brings out the faint parts of a path
READOUT_PLACES = 7
KERNEL_INCHES = 0.8
GRID_LINE = 0.3  # the grey between kernels


def plot_kernels(model: ForwardModel, frames: Sequence[int] | None = None, *, points: int = 3) -> Figure:
    """Each frame's local shake kernels at `points` × `points` places, all at one magnification.

    Parameters
    ----------
    model : ForwardModel
    frames : sequence of int, optional
        By default all.
    points : int
    """
    frames = range(len(model)) if frames is None else frames
    down = -(-len(frames) // PANELS_ACROSS)
    across = -(-len(frames) // down)
    side = WIDTH / max(across, PANELS_ACROSS // 2)
    figure = Figure((side * across, (side + 0.2) * down + 0.3), layout="constrained")
    for place, index in enumerate(frames):
        grid = kernel_grid(model, index, points)
        axes = figure.add_subplot(down, across, place + 1)
        show_kernels(axes, grid)
        axes.set_title(f"frame {index}" + ("" if model.frames[index].used else ", left out"), fontsize="medium")
    figure.supxlabel(f"Each square is {grid.shape[-1]} output pixels wide.", fontsize="small")
    return figure


def plot_readout(model: ForwardModel) -> Figure:
    """The kernels of the frames that have zones, from the first line of the sensor's readout to the last."""
    frames = zoned_frames(model) or model.used
    axis = int(np.ptp(model.frames[frames[0]].shake.zones, axis=0).argmax())
    places = (1, READOUT_PLACES) if axis else (READOUT_PLACES, 1)
    grid = np.concatenate([kernel_grid(model, index, places) for index in frames], axis=1 - axis)
    inches = min(KERNEL_INCHES, (WIDTH - 1) / max(grid.shape[:2])) * np.array(grid.shape[1::-1])
    figure = Figure(tuple(inches + 0.8), layout="constrained")
    axes, side = figure.subplots(), grid.shape[-1]
    show_kernels(axes, grid)
    axes.set_axis_on()
    lines = ((np.arange(READOUT_PLACES) + 0.5) / READOUT_PLACES * model.size[axis]).astype(int)
    along, across = (axes.xaxis, axes.yaxis) if axis else (axes.yaxis, axes.xaxis)
    for ruler, name, numbers in (along, ("row", "column")[axis], lines), (across, "frame", frames):
        ruler.set_ticks((np.arange(len(numbers)) + 0.5) * side - 0.5, [str(number) for number in numbers])
        ruler.set_label_text(name)
    return figure


def plot_response(model: ForwardModel) -> Figure:
    """The value that the camera gives to each amount of light, beside plain sRGB."""
    response, light = model.response, np.linspace(0, 1, 201) ** 2  # closer together in the steep shadows
    figure = Figure((0.5 * WIDTH, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(
        light, (response.to_values(light) - response.black) / (response.white - response.black), label="these frames"
    )
    axes.plot(light, linear_to_srgb(light), "--", color="0.5", linewidth=1, label="sRGB")
    axes.set(xlabel="light", ylabel="value, from black to white", xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False, loc="lower right")
    return figure


def show_kernels(axes: Axes, grid: np.ndarray) -> None:
    """Draw (rows, columns, side, side) kernels as one picture, each with its own peak white."""
    rows, columns, side, _ = grid.shape
    bright = (grid / grid.max(axis=(2, 3), keepdims=True)) ** KERNEL_GAMMA
    axes.imshow(np.hstack(list(np.hstack(list(bright)))), "gray", interpolation="nearest", vmin=0, vmax=1)
    for row in range(1, rows):
        axes.axhline(row * side - 0.5, color=str(GRID_LINE), linewidth=0.8)
    for column in range(1, columns):
        axes.axvline(column * side - 0.5, color=str(GRID_LINE), linewidth=0.8)
    axes.set_axis_off()


def plot_frames(model: ForwardModel) -> Figure:
    """Each frame's motion, its noise, and its share of the evidence."""
    figure = Figure((WIDTH, 3), layout="constrained")
    motion, noise, share = figure.subplots(1, 3)
    down, across, _ = displacements(model)[model.used].T
    motion.plot(across, down, "o-", linewidth=0.5)
    for index, *point in zip(model.used, across, down, strict=True):
        motion.annotate(str(index), point, xytext=(4, 4), textcoords="offset points", fontsize="small")
    motion.set(title="Motion of the centre", xlabel="columns", ylabel="rows")
    motion.set_aspect("equal", "datalim")
    motion.margins(0.15)
    motion.invert_yaxis()
    for axes, title, values in (noise, "Noise (σ)", model.noise), (share, "Share (%)", 100 * shares(model)):
        axes.bar(model.used, values[model.used])
        axes.set(title=title, xlabel="frame")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def plot_coverage(model: ForwardModel) -> Figure:
    """A map of how many frames each pixel drew on."""
    rows, columns = model.output_size
    figure = Figure((0.6 * WIDTH, float(np.clip(0.5 * WIDTH * rows / columns, 2, 6))), layout="constrained")
    axes = figure.subplots()
    colours = colormaps["viridis"].resampled(len(model) + 1)
    limits = Normalize(-0.5, len(model) + 0.5)
    shown = axes.imshow(coverage(model), colours, limits, interpolation="nearest", extent=(0, columns, rows, 0))
    figure.colorbar(shown, label="frames", ticks=MaxNLocator(integer=True))
    return figure


def plot_convergence(model: ForwardModel) -> Figure:
    """The blind solver's cost and the change of its kernels, level by level from coarse to fine."""
    figure = Figure((WIDTH, 3), layout="constrained")
    cost, change = figure.subplots(1, 2)
    for pixel, level in groupby(enumerate(model.history), key=lambda step: step[1].pixel):
        numbers, steps = zip(*level, strict=True)
        cost.plot(numbers, [step.cost - steps[0].cost for step in steps], ".-", label=f"{pixel:.2g}")
        change.plot(numbers, [step.change for step in steps], ".-")
    cost.set(title="Cost, from the start of each level", xlabel="iteration")
    change.set(title="Change of the kernels", xlabel="iteration", ylim=(0, None))
    if model.history:
        figure.legend(title="pixel width", loc="outside right center", fontsize="small", frameon=False)
    return figure


def plot_scores(scores: Mapping[str, Score]) -> Figure:
    """The loss of each method that has one, and its PSNR where there is a truth."""
    losses = {name: score.loss for name, score in scores.items() if score.loss is not None}
    merits = {name: -loss for name, loss in losses.items()} or {name: scores[name].psnr or 0 for name in scores}
    names = sorted(merits, key=merits.__getitem__)
    columns = {"Loss on held-out frames (less is better)": [losses[name] for name in names]} if losses else {}
    if not losses or any(scores[name].psnr for name in names):
        columns["PSNR in dB (more is better)"] = [scores[name].psnr or np.nan for name in names]
    figure = Figure((WIDTH, 0.8 + 0.3 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, (title, values) in zip(panels, columns.items(), strict=True):
        axes.plot(values, range(len(names)), "o")
        axes.set_yticks(range(len(names)), names, parse_math=False)
        axes.set(title=title, ylim=(-0.5, max(1, len(names)) - 0.5))
        axes.grid(axis="y", alpha=0.4)
    return figure
