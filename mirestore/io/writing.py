"""From a result to a file; and whether that can succeed, before the long work."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mirestore._input import checks
from mirestore._runtime.atomic import check_writable, whole_file
from mirestore.burst import Burst, Encoding, as_burst, natural_levels
from mirestore.errors import InputError
from mirestore.io.conversion import WIDER, Conversion, Depth, Rendering
from mirestore.io.development import check_result, square_size, with_square_pixels
from mirestore.io.formats import PathLike, module_of
from mirestore.io.frame import Placement, Result
from mirestore.io.metadata import marks


class Format(NamedTuple):
    """A format's name, the module and the function that encode it, its depths, and its limits if it has any."""

    name: str
    module: str
    function: str = "encode"
    depths: tuple[Depth, ...] = (8, 16)
    channels: tuple[int, ...] | None = None
    longest_side: float = np.inf

    @property
    def is_for_viewing(self) -> bool:
        return 8 in self.depths


FORMATS = {
    ".png": Format("PNG", "encoders", "png", channels=(1, 3, 4), longest_side=1_000_000),
    **dict.fromkeys((".tif", ".tiff"), Format("TIFF", "encoders", "tiff", (8, 16, "float"))),
    **dict.fromkeys((".jpg", ".jpeg"), Format("JPEG", "encoders", "jpeg", (8,), (1, 3), 65_500)),
    ".dng": Format("DNG", "encoders", "dng", (16, "float"), (1, 3)),
    **dict.fromkeys((".fits", ".fit", ".fts"), Format("FITS", "fits", depths=("float",))),
    ".npy": Format("NPY", "npy", depths=("float",)),
    ".jp2": Format("JPEG 2000", "jpeg2000", channels=(1, 3)),
    ".pgm": Format("PGM", "netpbm", channels=(1,)),
    ".ppm": Format("PPM", "netpbm", channels=(3,)),
    ".ser": Format("SER", "ser", channels=(1, 3)),
}
TRIAL_SIDE = 16  # pixels; a picture this small meets all that is wrong with its metadata


def write(
    path: PathLike,
    image: np.ndarray,
    *,
    like: Burst | None = None,
    reference: int = 0,
    encoding: Encoding | None = None,
    depth: Depth | None = None,
    tone_map: bool = False,
    keep_location: bool = False,
    recipe: str | None = None,
) -> None:
    """Write a result in the format that the suffix of `path` names, whole or not at all.

    A TIFF has the frames' own type and counts, but at least 16 bits. A PNG has their counts where it can. FITS has
    their counts as floats, and NPY has `image` itself. Results of RAW files and mosaics are developed, except for those
    two and DNG. Without `like`, floats go to TIFF as they are and to PNG at 16 bits.

    Parameters
    ----------
    path : path
    image : ndarray, shape (rows, columns[, channels])
        With black at 0 and white at 1, as `restore` gives it. Integers are counts, like those of a frame.
    like : Burst, optional
        The frames. They give the depth, the levels, the colour profile, the capture data and the calibration.
    reference : int
        The frame whose profile and capture data carry over.
    encoding : {"linear", "srgb"}, optional
        That of `image`, such as `model.encoding`, if the frames state none. DNG, FITS and `tone_map` need it.
    depth : {8, 16, "float"}, optional
        Floats keep the light above white, and so does a DNG of either depth.
    tone_map : bool
        Whether to bring all of an exposure bracket's light between black and white, for viewing.
    keep_location : bool
        Whether the GPS position, the owner's name and serial numbers carry over too.
    recipe : str, optional
        Letters and digits to keep in the file's mark, by which a batch knows its finished work.

    Raises
    ------
    InputError
        If `path` is one of the inputs or cannot be written, or if its format cannot hold the image.
    """
    options: dict[str, Any] = {"depth": depth, "tone_map": tone_map, "keep_location": keep_location, "recipe": recipe}
    store(Path(path), encoded(Path(path), image, like=like, reference=reference, encoding=encoding, **options))


def store(path: Path, data: bytes) -> None:
    """Put a result's bytes in a file, and seal it. The libraries' own writers miss a disk that fills at the end."""
    with whole_file(path) as temporary:
        temporary.write_bytes(data)
        marks.seal(temporary)


def encoded(
    path: Path,
    image: np.ndarray,
    *,
    like: Burst | None,
    reference: int = 0,
    encoding: Encoding | None = None,
    depth: Depth | None = None,
    tone_map: bool = False,
    keep_location: bool = False,
    recipe: str | None = None,
) -> bytes:
    """The bytes that `write` would store at `path`."""
    image = checks.image(image, "the image")
    checks.finite(image, "the image")
    if like is not None:
        check_result(image, like, reference)
    chosen = format_of(path, like, np.atleast_3d(image).shape[2], depth=depth, tone_map=tone_map)
    if recipe and not (recipe.isascii() and recipe.isalnum() and len(recipe) <= marks.LONGEST_RECIPE):
        raise InputError(f"recipe must be at most {marks.LONGEST_RECIPE} letters and digits, not {recipe!r}")
    # A lone image stands for its own burst.
    like = as_burst([image]) if like is None else like
    facts, is_result = like.metadata[reference], image.dtype.kind == "f"
    mark = marks.Mark(facts.get("generation", 0) + is_result, is_result and beside_frames(path, like), recipe)
    placement = _placement(image, like, reference)
    if depth is None and chosen.name == "TIFF" and image.dtype == like.stored_type and image.dtype.name in WIDER:
        depth = 8  # counts gain nothing from more

    rendering = rendering_for(chosen, image, like, reference, encoding)
    rendering = rendering.tone_mapped() if tone_map else rendering
    _check_size(path, chosen, rendering.image.shape)
    conversion = rendering.conversion(chosen.name, depth)
    pixels, facts = conversion.pixels(rendering.image), facts | (conversion.facts or {})
    if "calibration" in facts:
        facts |= {"calibration": facts["calibration"].for_values(*count_scale(conversion, like))}
    if chosen.name == "TIFF" and placement:
        facts |= {"no_data": _punch_holes(pixels, like, reference, conversion)}
    result = Result(pixels, conversion.white, conversion.encoding, facts, placement, str(mark), keep_location)
    try:
        return getattr(module_of(chosen.module, f"cannot write {path}"), chosen.function)(result)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {path}: {error}") from error


def rendering_for(
    chosen: Format, image: np.ndarray, like: Burst, reference: int, encoding: Encoding | None
) -> Rendering:
    """A result or a frame's counts, with white at 1 and in the shape that the format stores."""
    if encoding is not None:
        checks.encoding(encoding, mosaic=False)
    if image.shape[2:] == (1,):
        image = image[..., 0]
    if image.dtype.kind != "f" and chosen.name != "NPY":
        black, white = like.levels if image.dtype == like.stored_type else natural_levels(image.dtype)
        image = (image - black) / (white - black)
    if chosen.name not in ("FITS", "NPY"):
        image = with_square_pixels(image, like.metadata[reference])
    return Rendering(image, replace(like, encoding=like.encoding or encoding), reference)


def count_scale(conversion: Conversion, like: Burst) -> tuple[float, float]:
    """The gain and the offset that take stored values back to the frames' counts, where they are a line of them."""
    (black, white), (gain, offset) = like.levels, conversion.line or (conversion.white, 0)
    return (white - black) / gain, black - offset * (white - black) / gain


def check_output(path: PathLike, like: Burst | None = None, *, scale: int = 1, **options: Any) -> None:
    """Raise InputError now, before the long work, if `write` would fail for a result of `like` with these options."""
    path, asked = Path(path), {name: options[name] for name in ("depth", "tone_map") if name in options}
    chosen = format_of(path, like, None if like is None else like.channels, **asked)
    check_writable(path)
    if like is not None:
        _check_size(path, chosen, square_size((scale * like.size[0], scale * like.size[1]), like.metadata[0]))
        rehearse(path, like, **options)


def rehearse(path: Path, like: Burst, **options: Any) -> None:
    """Encode a small blank result with the metadata of each frame, since any of them may become the reference."""
    corner = like.crop(*(slice(min(TRIAL_SIDE, length)) for length in like.size))
    blank = np.zeros((*corner.size, like.channels), np.float32)
    for index in {facts.get("path"): index for index, facts in enumerate(like.metadata)}.values():
        single = replace(corner.select([index]), metadata=(corner.metadata[index] | {"originals": ()},))
        encoded(path, blank, like=single, **options)


def check_not_input(path: PathLike, burst: Burst) -> None:
    """Raise InputError if `path` is, under any name, a file of `burst` or one that was passed over in reading it."""
    check_not_inputs([Path(path)], burst)


def check_not_inputs(paths: Iterable[Path], burst: Burst) -> None:
    """`check_not_input` for many paths at once."""
    if existing := {_identity(path): path for path in paths if path.exists()}:
        for original in {original for facts in burst.metadata for original in facts.get("originals", ())}:
            if original.exists() and (path := existing.get(_identity(original))):
                raise InputError(f"cannot write {path}: it is one of the inputs")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def beside_frames(path: Path, burst: Burst) -> bool:
    """Whether `path` is in a folder that `burst` was read from."""
    return path.parent.resolve() in {facts["path"].parent.resolve() for facts in burst.metadata if "path" in facts}


def format_of(
    path: Path, like: Burst | None, channels: int | None, *, depth: Depth | None = None, tone_map: bool = False
) -> Format:
    """The format of `path`, once it is clear that it can hold the result."""
    chosen = FORMATS.get(path.suffix.lower())
    if chosen is None:
        raise InputError(f"cannot write {path}: the suffix must be one of {', '.join(FORMATS)}")
    module_of(chosen.module, f"cannot write {path}")
    if depth is not None and depth not in chosen.depths:
        depths = " or ".join(map(repr, chosen.depths))
        raise InputError(f"cannot write {path}: the depth of {chosen.name} must be {depths}, not {depth!r}")
    if tone_map and not chosen.is_for_viewing:
        raise InputError(f"cannot write {path}: {chosen.name} keeps all the light; tone-map to .jpg, .png or .tif")
    # Alpha from a file has become a mask, so a fourth channel is a band, which a PNG would show as transparency.
    four_bands = channels == 4 and like is not None and "path" in like.metadata[0]
    if channels and chosen.channels and (channels not in chosen.channels or four_bands):
        raise InputError(f"cannot write {path}: {chosen.name} cannot hold {channels} bands; use .tif")
    if chosen.name == "DNG" and channels and like is None:
        raise InputError(f"cannot write {path}: a DNG needs like=, to know what the values mean")
    if like is not None:
        check_not_input(path, like)
    return chosen


def _check_size(path: Path, chosen: Format, size: tuple[int, ...]) -> None:
    if (side := max(size[:2])) > chosen.longest_side:
        limit = f"{chosen.name} holds at most {chosen.longest_side:,} pixels a side"
        raise InputError(f"cannot write {path}: {limit}, and the result has {side:,}; use .tif")


def _placement(image: np.ndarray, like: Burst, reference: int) -> Placement | None:
    (rows, columns), (top, left) = like.size, like.metadata[reference].get("origin", (0, 0))
    return Placement(top, left, image.shape[0] / rows) if image.shape[0] * columns == image.shape[1] * rows else None


def _punch_holes(pixels: np.ndarray, like: Burst, reference: int, conversion: Conversion) -> np.generic | None:
    """Put a map's no-data value where no frame has data, so that no ground is made up; and give that value."""
    facts = like.metadata[reference]
    if "no_data" not in facts or not facts["calibration"].geo or like.cfa is not None:
        return None
    no_data, (gain, offset) = facts["no_data"], count_scale(conversion, like)
    if pixels.dtype.kind == "f":
        no_data = pixels.dtype.type(no_data if no_data.dtype.kind == "f" else np.nan)
    else:
        limits = np.iinfo(pixels.dtype)
        if pixels.dtype != no_data.dtype:
            no_data = pixels.dtype.type(
                np.nan_to_num((float(no_data) - offset) / gain).round().clip(limits.min, limits.max)
            )
        # Real data that was clipped or rounded to the value would pass for a hole.
        pixels[pixels == no_data] = no_data - 1 if no_data == limits.max else no_data + 1
    if all(valid is not None for valid in like.valid):
        rows, columns = (np.arange(pixels.shape[axis]) * like.size[axis] // pixels.shape[axis] for axis in (0, 1))
        pixels[~np.any(np.array(like.valid), axis=0)[np.ix_(rows, columns)]] = no_data
    return no_data
