"""The figure of `mirestore demo`: a frame, the result and the truth, above the true and the estimated kernels."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ..model.forward import ForwardModel
from .figures import show_kernels

DOTS_PER_INCH = 100
TITLE, GAP, KERNEL_ROW = 34, 10, 84  # in dots


def plot_before_after(pictures: Mapping[str, np.ndarray], models: Mapping[str, ForwardModel]) -> Figure:
    """Titled sRGB pictures side by side, pixel for pixel, above a row of central kernels for each titled model."""
    rows, columns = next(iter(pictures.values())).shape[:2]
    size = np.array([len(pictures) * (columns + GAP) + GAP, 2 * TITLE + rows + KERNEL_ROW + GAP])
    figure = Figure(tuple(size / DOTS_PER_INCH), DOTS_PER_INCH)

    for place, (title, picture) in enumerate(pictures.items()):
        corner = np.array([GAP + place * (columns + GAP), GAP + KERNEL_ROW + TITLE])
        axes = figure.add_axes((*corner / size, *np.array([columns, rows]) / size))
        axes.imshow(picture.clip(0, 1), interpolation="nearest")
        axes.set_title(title)
        axes.set_axis_off()

    width = size[0] / len(models)
    radius = max(int(np.ceil(model.reach)) for model in models.values()) + 1
    for place, (title, model) in enumerate(models.items()):
        kernels = [model.kernel(frame) for frame in range(len(model))]
        axes = figure.add_axes((*np.array([place * width, GAP]) / size, *np.array([width, KERNEL_ROW]) / size))
        show_kernels(axes, np.array([[np.pad(kernel, radius - len(kernel) // 2) for kernel in kernels]]))
        axes.set_title(title)
    return figure
