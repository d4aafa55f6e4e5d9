"""Make one sharp picture from the frames of a burst."""

import argparse
from pathlib import Path

from . import options
from .console import quiet_decoders


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="FRAMES", help="pictures, RAW files, a folder, a stack or a video")
    add("-o", "--output", required=True, type=Path, metavar="FILE", help="the result: .png, .tif, .fits, .dng, ...")
    add("--model", type=Path, metavar="FILE", help="restore with this saved model, and fit none")
    add("--save-model", type=Path, metavar="FILE", help="also save the fitted model, as .npz")
    options.add_report(parser)
    options.add_privacy(parser)
    options.add_reading(parser)
    options.add_restoring(parser)


def run(arguments: argparse.Namespace) -> int:
    from .. import io

    outputs = [path for path in (arguments.output, arguments.save_model, arguments.report) if path]
    io.check_output(arguments.output)
    options.check_apart(outputs, [arguments.model, arguments.lens, *options.mask_paths(arguments)])
    with quiet_decoders():
        burst = io.read(arguments.inputs, **options.reading(arguments))
    io.check_output(arguments.output, burst)
    options.check_outputs(arguments, *outputs, burst=burst)

    from ..model.forward import ForwardModel
    from .jobs import restore_to_file

    saved = ForwardModel.load(arguments.model) if arguments.model else None
    writing = {"keep_location": arguments.keep_location}
    image, model = restore_to_file(burst, arguments.output, writing, model=saved, **options.restoring(arguments))
    if arguments.save_model:
        model.save(arguments.save_model)
    if arguments.report:
        from ..report import write_report

        write_report(arguments.report, burst, model, image)
    return 0
