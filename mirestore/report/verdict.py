"""What was gained and found in a restoration, in words."""

from dataclasses import replace

import numpy as np

from ..improvement import Improvement
from ..model.forward import ForwardModel
from .diagnostics import blur_lengths, coverage, displacements, largest_flow, zoned_frames

LEAST_OFFSET = 0.1  # input pixels: frames that lie closer together than this hold the same samples


def verdict(model: ForwardModel, measured: Improvement) -> list[str]:
    """A headline from the measured result, and then sentences on what the model found."""
    return [measured.sentence(len(model.used)), *_merging(model), *_left_out(model), *_blur(model), *_parts(model)]


def _merging(model: ForwardModel) -> list[str]:
    if len(model.used) == 1:
        return ["With nothing to merge, expect much less than from a burst."]
    counts = coverage(replace(model, overlay=None))  # black bars are no failure to merge
    merged = float(np.mean(counts > 1))
    sentences = [
        f"Two frames or more count over {merged:.0%} of the picture, and a typical pixel draws on "
        f"{np.median(counts):.0f} of {len(model)}."
    ]
    if model.is_bracket:
        sentences.append(f"The exposures span {np.ptp(np.log2(model.gain[model.used])):.1f} stops.")
    still = np.ptp(displacements(model)[model.used, :2], axis=0).max() < LEAST_OFFSET and not largest_flow(model)
    if model.scale > 1 and still:
        sentences.append("The frames hardly move, so enlarging them adds little detail.")
    return sentences


def _left_out(model: ForwardModel) -> list[str]:
    numbers = [str(index) for index, frame in enumerate(model.frames) if not frame.used]
    return [f"Left out: frame{'s' * (len(numbers) > 1)} {', '.join(numbers)}."] if numbers else []


def _blur(model: ForwardModel) -> list[str]:
    if all(model.frames[index].shake.still for index in model.used):
        return ["No shake was found, so none was removed."]
    sentences = [f"Blur of up to {blur_lengths(model)[model.used].max():.1f} pixels was modelled."]
    if zoned_frames(model):
        sentences.append("The blur changes along the frame, as under a rolling shutter.")
    return sentences


def _parts(model: ForwardModel) -> list[str]:
    frames, flow = [model.frames[index] for index in model.used], largest_flow(model)
    found = {
        f"Parts of the picture move on their own, by up to {flow:.1f} pixels, and were followed.": flow > 0,
        "The camera's tone curve was undone for the solve, and is in the result again.": bool(model.response.curve),
        "The colour balance differs between frames.": any(frame.balance is not None for frame in frames),
        "The light differs from place to place between frames, and was evened out.": any(
            frame.shading is not None for frame in frames
        ),
        "Something is fixed to the sensor, such as a caption. It comes from one frame.": model.overlay is not None,
    }
    return [sentence for sentence, holds in found.items() if holds]
