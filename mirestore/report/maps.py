"""Matplotlib figures with a map over each frame: where its scene moved, and how far it was trusted."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..model.forward import ForwardModel
from .diagnostics import flow_map, largest_flow, trust_map
from .figures import WIDTH

MAPS_ACROSS = 4
ARROWS = 10  # along a frame's longer side
MASKED_GREY = "0.8"


def plot_flow(model: ForwardModel) -> Figure:
    """For each frame that has flow: how far each point lies from where the homography puts it, and which way back."""
    frames = [index for index in model.used if model.frames[index].flow is not None] or model.used[:1]
    (figure, panels), largest = _panels(model, frames), largest_flow(model) or 1
    for index, axes in zip(frames, panels, strict=True):
        flow = flow_map(model, index)
        shown = axes.imshow(np.linalg.norm(flow, axis=2), "Blues", vmin=0, vmax=largest)
        spacing = max(1, max(flow.shape) // ARROWS)
        rows, columns = (np.arange(min(spacing, length) // 2, length, spacing) for length in flow.shape[:2])
        down, across = np.moveaxis(flow[np.ix_(rows, columns)] * spacing / largest, 2, 0)
        axes.quiver(columns, rows, across, down, color="C1", angles="xy", scale_units="xy", scale=1, width=0.008)
    figure.colorbar(shown, ax=panels, label="input pixels")
    return figure


def plot_trust(model: ForwardModel) -> Figure:
    """Over each frame, from 0 to 1, how far its samples were trusted. Masks and the overlay are grey."""
    figure, panels = _panels(model, model.used)
    colours = colormaps["viridis"].with_extremes(bad=MASKED_GREY)
    for index, axes in zip(model.used, panels, strict=True):
        shown = axes.imshow(trust_map(model, index), colours, vmin=0, vmax=1)
    figure.colorbar(shown, ax=panels, label="trust")
    return figure


def _panels(model: ForwardModel, frames: Sequence[int]) -> tuple[Figure, list[Axes]]:
    down = -(-len(frames) // MAPS_ACROSS)
    across = -(-len(frames) // down)
    width = (WIDTH - 1) / max(across, MAPS_ACROSS - 1)
    height = width * float(np.clip(model.size[0] / model.size[1], 0.3, 1.5))
    figure = Figure((width * across + 1, (height + 0.25) * down), layout="constrained")
    panels = [figure.add_subplot(down, across, place + 1, xticks=[], yticks=[]) for place in range(len(frames))]
    for index, axes in zip(frames, panels, strict=True):
        axes.set_title(f"frame {index}", fontsize="medium")
    return figure, panels
