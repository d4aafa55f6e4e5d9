"""From a clip's results to a video file, or to numbered pictures."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import count, zip_longest
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from mirestore._input import checks
from mirestore._runtime.atomic import check_writable, whole_file, whole_files
from mirestore.burst import Burst, as_burst
from mirestore.errors import InputError
from mirestore.io.clip import Clip, one_by_one
from mirestore.io.conversion import Depth, Rendering
from mirestore.io.development import check_result
from mirestore.io.formats import PathLike, module_of
from mirestore.io.metadata.marks import Mark, seal
from mirestore.io.replacing import warn_of_leftovers
from mirestore.io.video.timing import USUAL_RATE, Excerpt, Timing
from mirestore.io.writing import beside_frames, check_not_inputs, encoded, format_of, rehearse, store

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv")
NUMBER = re.compile(r"%(0\d)?d")
USUAL_PICTURES = "%06d.png"
RATES = (0.001, 1000)  # Matroska counts in milliseconds
RATE_DENOMINATOR = 1001  # as in NTSC's 30000/1001


def write_video(
    path: PathLike,
    images: Iterable[np.ndarray],
    *,
    like: Clip | PathLike | None = None,
    rate: float | Fraction | None = None,
    depth: Depth | None = None,
    keep_location: bool = False,
) -> None:
    """Write results as they come, as a video or as numbered pictures; all of them or none.

    Parameters
    ----------
    path : path
        An `.mp4`, `.mov` or `.mkv` file; a pattern such as "sharp/%04d.tif"; or a folder, which gets PNG files.
    images : iterable of ndarray
        What `restore_video` gives.
    like : Clip or path, optional
        The frames, one for each image. They give the timing, the sound, the depth and the colour space.
    rate : float, optional
        Frames a second, for frames that are not from a video; by default 25.
    depth : {8, 16, "float"}, optional
        That of numbered pictures, as for `write`.
    keep_location : bool
        Whether the place of recording carries over.

    Raises
    ------
    InputError
        If `path` is one of the inputs or cannot be written, or if its format cannot hold the images.
    """
    path, clip = Path(path), like if like is None or isinstance(like, Clip) else Clip(like)
    if rate is not None and not (isinstance(rate, Real) and RATES[0] <= rate <= RATES[1]):
        raise InputError(f"rate must be from {RATES[0]} to {RATES[1]} frames a second, not {rate}")
    if rate is not None and clip and clip.video:
        raise InputError(f"a rate is for pictures, but {clip.video} is a video, and keeps its own timing")
    check_video_output(path, clip, depth=depth, keep_location=keep_location)
    pairs = _with_own_frames(images) if clip is None else _with_frames(images, clip)
    if pattern := _pattern(path):
        _write_pictures(pattern, pairs, clip, depth=depth, keep_location=keep_location)
        return

    from mirestore.io.video.encoding import Shown, encode

    per_second = Fraction(rate or USUAL_RATE).limit_denominator(RATE_DENOMINATOR)
    timed = (
        Shown(
            image if "hdr_peak" in frame.metadata[0] else Rendering(image, frame).shown(),
            frame,
            frame.metadata[0].get("timing") or Timing(number, 1, 1 / per_second, per_second),
        )
        for number, (image, frame) in enumerate(pairs)
    )
    like_one = clip.brightest if clip else None
    mark = Mark(like_one.metadata[0]["generation"] + 1, beside_frames(path, like_one)) if like_one else Mark(1)
    source = Excerpt(clip.video, clip.numbers, clip.total) if clip and clip.video else None
    step, failure = clip.numbers.step if clip else 1, f"cannot write {path}"
    with whole_file(path) as temporary:
        encode(temporary, timed, mark, step=step, source=source, keep_location=keep_location, failure=failure)
        seal(temporary)


def check_video_output(
    path: Path, clip: Clip | None, *, depth: Depth | None = None, keep_location: bool = False
) -> list[Path]:
    """Raise InputError now, before the long work, if `write_video` would refuse `path`; or give what it replaces."""
    pattern, like = _pattern(path), None if clip is None else clip.brightest
    if pattern:
        format_of(pattern, like, None if like is None else like.channels, depth=depth)
        if like is not None:
            rehearse(pattern, like, depth=depth, keep_location=keep_location)
    elif depth is not None:
        raise InputError(f"cannot write {path}: a depth is for numbered pictures; a video's follows its frames")
    else:
        module_of("video", f"cannot write {path}")
        from mirestore.io.video.encoding import colour_codes

        if like is not None:
            colour_codes(like, f"cannot write {path}")
    files = (_numbered(pattern, number) for number in (clip.numbers if clip else ())) if pattern else iter([path])
    existing = [file for file in files if file.exists()]
    if like is not None:
        check_not_inputs(existing, like)
    for file in existing:
        check_writable(file)
    return existing


def _write_pictures(
    pattern: Path, pairs: Iterator[tuple[np.ndarray, Burst]], clip: Clip | None, **options: Any
) -> None:
    written = []
    with whole_files(pattern.parent) as staging:
        for (image, frame), number in zip(pairs, clip.numbers if clip else count(), strict=False):
            written.append(path := _numbered(pattern, number))
            store(staging / path.name, encoded(path, image, like=frame, **options))
    frames = clip.brightest.metadata[0]["originals"] if clip else ()

    def is_of_series(name: str) -> bool:
        before, _, after = NUMBER.split(pattern.name)
        digits = name.removeprefix(before).removesuffix(after)
        is_numbered = digits.isdecimal() and _numbered(pattern, int(digits)).name == name
        return is_numbered and pattern.with_name(name).resolve() not in frames

    warn_of_leftovers(written, is_of_series)


def _pattern(path: Path) -> Path | None:
    """The pattern of the pictures that `path` asks for; None if it is a video."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return None
    if len(NUMBER.findall(path.name)) == 1:
        return path
    if path.is_dir() or not path.suffix:
        return path / USUAL_PICTURES
    kinds = ", ".join(VIDEO_SUFFIXES)
    raise InputError(f"cannot write {path}: name a video ({kinds}), a folder, or numbered pictures such as %04d.png")


def _numbered(pattern: Path, number: int) -> Path:
    return pattern.with_name(NUMBER.sub(lambda field: field[0] % number, pattern.name))


def _checked(images: Iterable[np.ndarray]) -> Iterator[Burst]:
    for single in one_by_one(images):
        checks.finite(single[0], single.names[0])
        yield replace(single, valid=(None,))


def _with_own_frames(images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Burst]]:
    """Each image with a blank stand-in for its frame, so that it is shown from 0 to 1 whatever it holds."""
    return ((single.samples(0), as_burst([np.zeros_like(single[0])])) for single in _checked(images))


def _with_frames(images: Iterable[np.ndarray], clip: Clip) -> Iterator[tuple[np.ndarray, Burst]]:
    """Each image with its frame's metadata, but the brightest frame's tones. Those of its own would flicker."""
    peak = {name: value for name, value in clip.brightest.metadata[0].items() if name == "hdr_peak"}
    for single, frame in zip_longest(_checked(images), clip):
        if single is None or frame is None:
            raise InputError(f"the clip has {len(clip)} frames, but there are {'more' if single else 'fewer'} images")
        check_result(single[0], frame, 0)
        yield single.samples(0), replace(frame, frames=clip.brightest.frames, metadata=(frame.metadata[0] | peak,))
