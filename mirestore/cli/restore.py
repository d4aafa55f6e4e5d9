"""Make one sharp picture from the frames of a burst."""

import argparse
from pathlib import Path

from . import options
from .console import quiet_decoders, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="FRAMES", help="pictures, RAW files, a folder, a stack or a video")
    add("-o", "--output", required=True, type=Path, metavar="FILE", help="the result: .png, .tif, .fits, .dng, ...")
    add("--model", type=Path, metavar="FILE", help="restore with this saved model, and fit none")
    add("--save-model", type=Path, metavar="FILE", help="also save the fitted model, as .npz")
    add("--aligned", type=Path, metavar="FOLDER", help="also write the frames on the reference's grid")
    add(
        "--uncertainty", type=Path, metavar="FILE", help="also write the result's standard deviation: .npy, .tif, .fits"
    )
    options.add_report(parser)
    options.add_writing(parser)
    options.add_reading(parser)
    options.add_restoring(parser)


def run(arguments: argparse.Namespace) -> int:
    from .. import io
    from . import extras

    outputs = [
        path for path in (arguments.output, arguments.save_model, arguments.uncertainty, arguments.report) if path
    ]
    side_inputs = [arguments.model, options.lens_path(arguments), *options.mask_paths(arguments)]
    writing = options.writing(arguments)
    io.check_output(arguments.output, **writing)
    if arguments.uncertainty:
        extras.check_uncertainty(arguments.uncertainty, tone_map=arguments.tone_map)
    options.check_apart(outputs, side_inputs)
    with quiet_decoders():
        burst = io.read(arguments.inputs, **options.reading(arguments))
    io.check_output(arguments.output, burst, scale=arguments.scale or 1, **writing)
    options.check_outputs(arguments, *outputs, burst=burst)
    if aligned := arguments.aligned and extras.aligned_paths(arguments, burst):
        options.check_apart([*outputs, arguments.aligned, *aligned], side_inputs)
        options.check_outputs(arguments, *aligned if arguments.aligned.exists() else (), burst=burst)

    from ..improvement import improvement
    from ..model.forward import ForwardModel
    from .jobs import restore_to_file

    saved = ForwardModel.load(arguments.model) if arguments.model else None
    image, model = restore_to_file(burst, arguments.output, writing, model=saved, **options.restoring(arguments))
    if arguments.save_model:
        model.save(arguments.save_model)
    if aligned:
        extras.write_aligned(aligned, burst, model, writing)
    if arguments.uncertainty:
        extras.write_uncertainty(arguments.uncertainty, arguments.output, image, burst, model, writing)
    if arguments.report:
        from ..report import write_report

        write_report(arguments.report, burst, model, image, options.as_typed(arguments))
    say(improvement(burst, model, image).sentence(len(model.used)))
    return 0
