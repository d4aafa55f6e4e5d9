"""The options that subcommands share, and their meaning as keywords of `read` and `restore`."""

import argparse
import math
from pathlib import Path
from typing import Any

from ..errors import InputError

FRAMES_HELP = "frames to use, from 0 and without STOP"
VALID_HELP = "a picture that is black at unusable pixels; or one for each frame"
KEEP_HELP = "where frames differ: what the reference shows (the default), or what most show, with no passers-by"
LENS_HELP = "a blur to undo: a Gaussian's sigma in input pixels, a saved model (.npz), or a kernel (.npy)"
DEPTH_HELP = "bits of the result; floats keep light above white (default: by format, and at least 16 in TIFF)"
DEPTHS = {"8": 8, "16": 16, "float": "float"}
MOTIONS = ("translation", "homography", "flow")


def add_reading(parser: argparse.ArgumentParser, *, burst: bool = True) -> None:
    """Add the options that choose and describe the frames of a burst, or else of a clip."""
    add = parser.add_argument_group("the frames").add_argument
    if burst:
        add("--frames", type=_frames, metavar="START:STOP[:STEP]|best:N", help=f"{FRAMES_HELP}; or the N sharpest")
        add("--valid", type=Path, action="append", nargs="+", metavar="MASK", help=VALID_HELP)
        for name, purpose in ("--dark", "taken in the dark, to subtract"), ("--flat", "of an even light, to divide by"):
            add(name, type=Path, action="extend", nargs="+", metavar="FRAMES", help=f"frames {purpose}")
    else:
        add("--frames", type=_span, metavar="START:STOP[:STEP]", help=FRAMES_HELP)
    add("--crop", type=_rectangle, metavar="TOP:BOTTOM,LEFT:RIGHT", help="rows and columns to use")
    add("--cfa", metavar="PATTERN", help="take grey or four-channel frames as mosaics, such as RGGB")
    add("--levels", type=float, nargs=2, metavar=("BLACK", "WHITE"), help="in the files' units")
    add("--encoding", choices=("linear", "srgb"), help=f"default: {'estimated' if burst else 'by the kind of frames'}")


def add_restoring(parser: argparse.ArgumentParser, *, burst: bool = True) -> None:
    """Add the options of `fit` and `restore`."""
    add = parser.add_argument_group("the restoration").add_argument
    add("--scale", type=int, choices=(1, 2, 3, 4), help="how many times to enlarge (default: 1)")
    if burst:
        add("--reference", type=_reference, metavar="N|best", help="the frame whose view the result has (default: 0)")
        add("--motion", choices=MOTIONS, help="how the frames may differ from the reference (default: estimated)")
        add("--keep", choices=("reference", "common"), help=KEEP_HELP)
    add("--max-blur", type=amount, metavar="PIXELS", help="the longest shake; 0 for none (default: estimated)")
    add("--lens", type=_sigma_or_path, metavar="SIGMA|FILE", help=LENS_HELP)
    add("--smoothing", type=_factor, metavar="FACTOR", help="a factor on the estimated weight of the prior")
    add("--workers", type=_count, metavar="N", help="threads (default: one for each core)")
    add("--progress", action=argparse.BooleanOptionalAction, help="show a bar (default: on a terminal)")


def add_report(parser: argparse.ArgumentParser) -> None:
    """Add the option that asks for an HTML report, and the one that lets it or any other output replace a file."""
    parser.add_argument("--report", type=_page, metavar="FILE", help="also write a self-contained .html report")
    parser.add_argument("--overwrite", action="store_true", help="also replace files that mirestore did not write")


def add_writing(parser: argparse.ArgumentParser, *, burst: bool = True) -> None:
    """Add the options of `write`."""
    add = parser.add_argument_group("the result").add_argument
    add("--depth", choices=DEPTHS, help=DEPTH_HELP)
    if burst:
        add("--tone-map", action="store_true", help="bring all of an exposure bracket's light into a JPEG or PNG")
    add("--keep-location", action="store_true", help="keep GPS position, owner and serial numbers")


def writing(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `write`."""
    keywords = {"keep_location": arguments.keep_location}
    keywords |= {"depth": DEPTHS[arguments.depth]} if arguments.depth else {}
    return keywords | ({"tone_map": True} if getattr(arguments, "tone_map", False) else {})


def check_outputs(arguments: argparse.Namespace, *paths: Path | None, burst: Any = None) -> None:
    """Raise InputError now, before the long work, unless every path that is given may be written.

    With the `burst`, none may be one of its files, `--overwrite` or not.
    """
    from .. import io
    from .._runtime.atomic import check_writable

    for path in filter(None, paths):
        check_writable(path)
        if burst is not None:
            io.check_not_input(path, burst)
        if not arguments.overwrite:
            io.check_replaceable(path, burst)


def check_apart(outputs: list[Path], side_inputs: list[Path | None]) -> None:
    """No output may replace another, or a file that an option names."""
    taken = {path.resolve() for path in side_inputs if path}
    for path in outputs:
        if path.resolve() in taken:
            raise InputError(f"cannot write {path}: another option names that file")
        taken.add(path.resolve())


def reading(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `read`."""
    keywords = _given(arguments, "frames", "crop", "cfa", "levels", "encoding")
    # Absolute, since the workers of a batch start elsewhere.
    keywords |= {name: [path.absolute() for path in paths] for name, paths in _given(arguments, "dark", "flat").items()}
    if _given(arguments, "valid"):
        masks = [mask for path in mask_paths(arguments) for mask in _masks(path, arguments.crop)]
        keywords["valid"] = masks[0] if len(masks) == 1 else masks
    return keywords


def mask_paths(arguments: argparse.Namespace) -> list[Path]:
    """The paths that `--valid` names, in the order of the frames."""
    from ..io.listing import natural_order, series_of

    # A shell puts 10.png before 2.png. That pairs them with frames that it listed too, but not with those of a folder.
    frames_are_listed = len(getattr(arguments, "inputs", ())) > 1
    paths: list[Path] = []
    for group in arguments.valid or ():
        numbered = len({path.with_name(series_of(path)) for path in group if path.name}) == 1
        paths += sorted(group, key=natural_order) if numbered and not frames_are_listed else group
    return paths


def _masks(path: Path, crop: tuple[slice, slice] | None) -> list[Any]:
    from ..io import read

    pictures = read(path, crop=crop)
    lit = [(picture if picture.ndim == 2 else picture.max(axis=2)) > 0 for picture in pictures]
    return [mask if opaque is None else mask & opaque for mask, opaque in zip(lit, pictures.valid, strict=True)]


def restoring(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `restore`."""
    keywords = _given(arguments, "scale", "reference", "motion", "keep", "max_blur", "smoothing", "workers", "progress")
    if arguments.lens is not None:
        keywords["lens"] = _lens(path, arguments.scale or 1) if (path := lens_path(arguments)) else arguments.lens
    return keywords


def lens_path(arguments: argparse.Namespace) -> Path | None:
    """The file that `--lens` names, if it is not a number."""
    return arguments.lens if isinstance(arguments.lens, Path) else None


def as_typed(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options by their flags, for a report."""
    named = {
        name: value for name, value in vars(arguments).items() if name not in ("command", "inputs") and value != []
    }
    return {f"--{name.replace('_', '-')}": value for name, value in named.items()}


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name, None) is not None}


def _lens(path: Path, scale: int) -> Any:
    import numpy as np

    from ..io.formats import blaming
    from ..model.forward import ForwardModel

    if path.suffix.lower() == ".npy":
        with blaming(path):
            return np.load(path, allow_pickle=False)
    model = ForwardModel.load(path)
    if model.scale != scale:
        raise InputError(f"the lens in {path} is in the pixels of --scale {model.scale}, not {scale}")
    return model.lens


def _sigma_or_path(text: str) -> float | Path:
    try:
        float(text)
    except ValueError:
        return Path(text)
    return amount(text)


def _page(text: str) -> Path:
    """The suffix also keeps a report from replacing a picture or a network."""
    if Path(text).suffix.lower() not in (".html", ".htm"):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .html")
    return Path(text)


def _frames(text: str) -> slice | str:
    return f"best:{_count(text.removeprefix('best:'))}" if text.startswith("best:") else _span(text)


def _span(text: str) -> slice:
    try:
        ends = [int(end) if end.strip() else None for end in text.split(":")]
    except ValueError:
        ends = []
    if len(ends) not in (2, 3) or (len(ends) == 3 and ends[2] is not None and ends[2] < 1):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range such as 10:40")
    return slice(*ends)


def _rectangle(text: str) -> tuple[slice, slice]:
    if text.count(",") != 1 or text.count(":") != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not rows and columns, such as 100:400,200:600")
    rows, columns = text.split(",")
    return _span(rows), _span(columns)


def _reference(text: str) -> int | str:
    if text != "best" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a frame's index nor best")
    return text if text == "best" else int(text)


def whole_number(text: str) -> int:
    """An option's value that is a whole number from 0 up."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def amount(text: str) -> float:
    """An option's value that is a finite number from 0 up."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number from 0 up")
    return number


def _factor(text: str) -> float:
    if not amount(text):
        raise argparse.ArgumentTypeError("a factor must be above 0")
    return float(text)
