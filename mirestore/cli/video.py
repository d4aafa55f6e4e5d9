"""Restore every frame of a clip from the frames around it."""

import argparse
from fractions import Fraction
from pathlib import Path

from . import options
from .console import plain_warnings, quiet_decoders

OUTPUT_HELP = "an .mp4, .mov or .mkv file; numbered pictures such as sharp/%%04d.tif; or a folder"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="CLIP", help="a video, a stack, a folder or pictures")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help=OUTPUT_HELP)
    add("--window", type=options.whole_number, default=7, metavar="N", help="frames for each result (default: 7)")
    add("--rate", type=_rate, metavar="FPS", help="frames a second, for a video made of pictures (default: 25)")
    add("--overwrite", action="store_true", help="also replace files that mirestore did not write")
    options.add_writing(parser, burst=False)
    options.add_reading(parser, burst=False)
    options.add_restoring(parser, burst=False)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from .. import io
    from ..io.clip_writing import check_video_output

    with quiet_decoders():
        clip = io.Clip(arguments.inputs, **options.reading(arguments))
        replaced = check_video_output(arguments.output, clip, **options.writing(arguments))
    options.check_apart(replaced, [options.lens_path(arguments)])
    for path in () if arguments.overwrite else replaced:
        io.check_replaceable(path, clip.brightest)

    from ..video.restoring import restore_video

    restoring = options.restoring(arguments)
    hidden = None if arguments.progress is None else not restoring.pop("progress")  # None leaves it to the terminal
    results = restore_video(clip, arguments.window, **restoring)
    with plain_warnings(once=True), tqdm(results, total=len(clip), unit="frame", disable=hidden, leave=False) as bar:
        io.write_video(arguments.output, bar, like=clip, rate=arguments.rate, **options.writing(arguments))
    return 0


def _rate(text: str) -> Fraction:
    try:
        return Fraction(text)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a rate such as 25 or 30000/1001") from None
