"""What a result has over the sharpest frame, measured on the two pictures: less noise, and more detail."""

from typing import NamedTuple

import cv2
import numpy as np

from .aligning import aligned_frame
from .burst import Burst
from .detail import best_first
from .loss import frames_of
from .model.forward import ForwardModel
from .operators.filters import smooth

SIDE = 1200  # input pixels of the picture's middle that are measured, which bounds the time
BAND = 0.5, 1.5  # detail and noise are the contrast between these two blurs, in input pixels
CELL = 8  # input pixels
FLATTEST, BUSIEST = 0.2, 0.2  # the shares of the cells that show the noise, and the detail
NOTICEABLE = 1.1


class Improvement(NamedTuple):
    """Both are above 1 for a better result. They know no truth: ringing counts as detail, and lost texture as noise."""

    cleanness: float  # the frame's noise over the result's, in the flattest places
    sharpness: float  # the result's fine contrast over the frame's, beyond their noise, in the busiest places

    def __str__(self) -> str:
        noise = _compared(self.cleanness, "{:.1f} times less noise", "{:.1f} times more noise", "about the same noise")
        detail = _compared(self.sharpness, "{:.1f} times more", "{:.1f} times less", "about the same")
        return f"{noise} and {detail} fine detail"

    def sentence(self, frames: int) -> str:
        rival = "the sharpest frame" if frames > 1 else "the frame"
        if all(1 / NOTICEABLE < each < NOTICEABLE for each in self):
            return f"The result is no cleaner and no sharper than {rival}."
        return f"Against {rival}, the result has {self}."


def improvement(burst: Burst, model: ForwardModel, image: np.ndarray) -> Improvement:
    """For what `restore` gave with this model."""
    rows, columns = (slice(max(0, length - SIDE) // 2, (length + min(length, SIDE)) // 2) for length in model.size)
    burst, model, scale = frames_of(model, burst).crop(rows, columns), model.window(rows, columns), model.scale
    image = image[rows.start * scale : rows.stop * scale, columns.start * scale : columns.stop * scale]
    best, response = best_first(burst, model.used)[0], model.response
    shown, own = aligned_frame(burst, model, best, scale), model.frames[best]
    exposed = response.to_values((response.to_light(shown.data) - own.offset) / own.gain)
    # Clipped light has neither noise nor detail.
    hidden = np.maximum(shown.data, image) >= response.ceiling
    exposed = np.where(np.ma.getmaskarray(shown), image, exposed)
    frame, result = (np.atleast_3d(each).mean(axis=2, dtype=np.float32) for each in (exposed, image))

    def by_cell(plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, [max(1, n // CELL) for n in model.size[::-1]], interpolation=cv2.INTER_AREA).ravel()

    def energy(plane: np.ndarray, fine: float, coarse: float) -> np.ndarray:
        return by_cell(np.square(smooth(plane, fine * scale) - smooth(plane, coarse * scale)))

    lost = by_cell(smooth(np.atleast_3d(hidden).max(axis=2).astype(np.float32), 1.5 * scale))
    lost += by_cell(np.atleast_3d(np.ma.getmaskarray(shown))[..., 0].astype(np.float32)) > 0.1
    # Cells are ranked in a coarser band, so that neither picture's luck with its noise chooses them.
    order = np.argsort(energy(frame + result, 2, 5) + np.where(lost > max(0.01, lost.min()), np.inf, 0))
    order = order[: np.count_nonzero(lost <= max(0.01, lost.min()))]
    flat, busy = order[: 1 + int(FLATTEST * len(order))], order[int((1 - BUSIEST) * len(order)) :]
    energies = (
        np.array([energy(each, *BAND) for each in (frame, result)]) + (1e-4 * (response.white - response.black)) ** 2
    )
    noises, totals = np.median(energies[:, flat], axis=1), energies[:, busy].mean(axis=1)
    light = response.to_light(by_cell(result))
    law = model.variance(best, light) * response.slope(light) ** 2
    in_busy = noises * law[busy].mean() / (np.median(law[flat]) + 1e-30)
    # Detail that is lost in the frame's noise cannot be compared, so each picture gets a share of that noise.
    details = (totals - in_busy).clip(0) + in_busy[0] / 2 + 1e-30
    return Improvement(float(np.sqrt(noises[0] / noises[1])), float(np.sqrt(details[1] / details[0])))


def _compared(ratio: float, above: str, below: str, alike: str) -> str:
    return above.format(ratio) if ratio >= NOTICEABLE else below.format(1 / ratio) if ratio <= 1 / NOTICEABLE else alike
