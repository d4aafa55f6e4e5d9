"""How much restored clips flicker, and how true they are, on simulated hand-held clips.

A result's error is its difference from the truth on its own frame's grid. Flicker is the root-mean-square change of
that error from one frame to the next, at the same point of the scene, in 8-bit levels. Pumping is the root-mean-square
change of a result's fine contrast, in per cent: it shows a clip that goes in and out of focus.
"""

import sys
import warnings

import numpy as np
from harness import new_parser, run_script, shots, write_results
from scipy import ndimage

import mirestore
from mirestore.evaluation.baselines import bicubic
from mirestore.evaluation.metrics import BORDER, psnr, without_border
from mirestore.evaluation.tables import Table

# The scale, and keywords of `simulate`.
CLIPS = {
    "noisy": (1, {"blur": 0, "noise": 0.02}),
    "shaken": (1, {"blur": 5}),
    "aliased-x2": (2, {"blur": 0}),
}
SCORES = {"PSNR": ".2f", "flicker": ".2f", "pumping": ".1f"}


def frames_alone(burst, window, scale, workers):
    return (bicubic(burst[index : index + 1], scale) for index in range(len(burst)))


def separate_windows(burst, window, scale, workers):
    """The same windows as `restore_video` takes, with nothing passed from one to the next."""
    for index in range(len(burst)):
        start = max(0, min(index - (window - 1) // 2, len(burst) - window))
        yield mirestore.restore(burst[start : start + window], scale=scale, reference=index - start, workers=workers)


def sliding_window(burst, window, scale, workers):
    return mirestore.restore_video(burst, window, scale, workers=workers)


METHODS = {"frames": frames_alone, "separate windows": separate_windows, "restore_video": sliding_window}


def warped(image, homography):
    """The image at the points to which the homography takes its own pixels."""
    points = np.tensordot(homography, [*np.indices(image.shape[:2]), np.ones(image.shape[:2])], 1)
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    return np.dstack([ndimage.map_coordinates(plane, points[:2] / points[2], mode="mirror") for plane in planes])


def scores(images, truth, model):
    """Those of `SCORES`, for a result of each frame. The truth is on the first frame's grid."""
    decibels, errors, contrasts = [], [], []
    for image, motion in zip(images, model.motion, strict=True):
        to_first = model.to_output() @ motion @ np.linalg.inv(model.to_output())
        shown, wanted = np.atleast_3d(image).clip(0, 1), warped(truth, to_first).clip(0, 1)
        decibels.append(psnr(without_border(shown, BORDER), without_border(wanted, BORDER)))
        errors.append(without_border(warped(shown - wanted, np.linalg.inv(to_first)), BORDER))
        ours, true = (np.std(np.gradient(without_border(each, BORDER), axis=(0, 1))) for each in (shown, wanted))
        contrasts.append(np.log(ours / true))
    flicker, pumping = (float(np.sqrt(np.mean(np.diff(each, axis=0) ** 2))) for each in (errors, contrasts))
    return {"PSNR": float(np.mean(decibels)), "flicker": 255 * flicker, "pumping": 100 * pumping}


def main(argv=None):
    parser = new_parser(__doc__)
    parser.add_argument("clips", nargs="*", metavar="CLIP", help=f"of {', '.join(CLIPS)} (default: all)")
    parser.add_argument("--length", type=int, default=12, help="frames in a clip (default: 12)")
    parser.add_argument("--window", type=int, default=7, help="default: 7")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.clips) - set(CLIPS):
        parser.error(f"there is no clip {', '.join(sorted(unknown))}")

    document, rows = {}, []
    for clip in arguments.clips or CLIPS:
        scale, camera = CLIPS[clip]
        document[clip] = {method: {} for method in METHODS}
        for photo, burst, truth, model in shots(arguments, arguments.length, scale, **camera):
            for name, method in METHODS.items():
                with warnings.catch_warnings(action="ignore", category=mirestore.RestorationWarning):
                    found = scores(method(burst, arguments.window, scale, arguments.workers), truth, model)
                document[clip][name][photo] = found
                print(f"{clip}, {photo}, {name}: {found}", file=sys.stderr)
        for name, photos in document[clip].items():
            means = (format(np.mean([each[key] for each in photos.values()]), form) for key, form in SCORES.items())
            rows.append([clip, name, *means])
    stem = arguments.output / "-".join(["video", *arguments.clips])
    write_results(stem, document, str(Table(["clip", "method", *SCORES], rows)))


if __name__ == "__main__":
    run_script(main)
