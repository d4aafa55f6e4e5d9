"""Simulate a shaken burst, restore it at twice the size, and draw the result."""

import argparse
from io import BytesIO
from pathlib import Path

from ..errors import InputError
from . import options

PORTRAIT = slice(0, 400), slice(40, 440)  # of NASA's photograph of Eileen Collins, which scikit-image ships
SIZE, FRAMES, SCALE, BLUR = (180, 180), 6, 2, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("demo.png"), metavar="FILE", help="the figure (default: demo.png)")
    add("--seed", type=options.whole_number, default=0, help="of the shake and the noise (default: 0)")
    options.add_report(parser)


def run(arguments: argparse.Namespace) -> int:
    from PIL import ExifTags, Image
    from skimage.data import astronaut

    from ..evaluation import baselines
    from ..evaluation.metrics import aligned_psnr
    from ..evaluation.simulation import simulate_with_model
    from ..io.metadata.marks import Mark
    from ..io.writing import store
    from ..pipeline import fit, restore
    from ..report import write_report
    from ..report.demonstration import plot_before_after

    if arguments.output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"cannot write {arguments.output}: the suffix must be .png or .jpg")
    options.check_outputs(arguments, arguments.output, arguments.report)

    print(f"Restoring {FRAMES} frames of {SIZE[0]} × {SIZE[1]} pixels, each shaken by {BLUR}, at ×{SCALE}.", flush=True)
    photo = astronaut()[PORTRAIT]
    burst, truth, true_model = simulate_with_model(photo, FRAMES, SCALE, arguments.seed, size=SIZE, blur=BLUR)
    model = fit(burst, scale=SCALE)
    images = {
        "first frame": baselines.bicubic(burst, SCALE),
        "align and average": baselines.average(burst, SCALE),
        "Fourier accumulation": baselines.fourier_accumulation(burst, SCALE),
        "mirestore": restore(burst, model=model),
    }
    scores = {name: aligned_psnr(image, truth) for name, image in images.items()}
    for name, score in scores.items():
        print(f"  {name:<22}{score:6.2f} dB")

    pictures = {f"{name}: {scores[name]:.1f} dB": images[name] for name in ("first frame", "mirestore")}
    models = {"the shake that it found in each frame": model, "the true shake": true_model}
    figure, tags = BytesIO(), Image.Exif()
    tags[ExifTags.Base.Software] = str(Mark(generation=1))
    saving = {"format": arguments.output.suffix[1:].lower(), "pil_kwargs": {"quality": 92, "exif": tags}}
    plot_before_after(pictures | {"truth": truth}, models).savefig(figure, **saving)
    store(arguments.output, figure.getvalue())
    if arguments.report:
        write_report(arguments.report, burst, model, images["mirestore"], options.as_typed(arguments))
    print(f"Wrote {arguments.output}.")
    return 0
