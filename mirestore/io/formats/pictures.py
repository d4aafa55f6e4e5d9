"""Reads PNG, JPEG, BMP and WebP."""

import logging
import struct
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from mirestore.io.channels import grey_if_equal
from mirestore.io.frame import Frame, Header, RefusedError, Shot, exif_flips
from mirestore.io.metadata import colour, exif, icc
from mirestore.io.metadata.exif_block import Block

# Named one by one because `Image.open` would guess the format, and has a pixel limit below that of a large camera.
_OPENERS: dict[str, type[ImageFile]] = {
    ".png": PngImageFile,
    ".jpg": JpegImageFile,
    ".jpeg": JpegImageFile,
    ".jpe": JpegImageFile,
    ".bmp": BmpImageFile,
    ".webp": WebPImageFile,
}

PNG_SIGNATURE_BYTES, PNG_CHECKSUM_BYTES = 8, 4

# libpng says this of every interlaced file, and then reads it right.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace handling" not in record.getMessage())


def probe(path: Path) -> Header:
    with _OPENERS[path.suffix.lower()](path) as file:
        if getattr(file, "is_animated", False):
            raise RefusedError("it is an animation; save its frames as files, a multi-page TIFF or a video")
        software = exif.software(Block.parse(file.info.get("exif")))
        return Header((file.height, file.width, len(file.getbands())), software=software)


def shot(path: Path) -> Shot | None:
    with _OPENERS[path.suffix.lower()](path) as file:
        return exif.shot(Block.parse(file.info.get("exif")))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    with _OPENERS[path.suffix.lower()](path) as file:
        # Pillow would cut 16-bit colour to 8 bits.
        pixels = imagecodecs.png_decode(path.read_bytes()) if file.format == "PNG" else _eight_bits(file)
        stated = file.info
        if (file.format, file.mode) == ("PNG", "P") and grey_if_equal(_palette(file)).ndim == 1:
            pixels = grey_if_equal(pixels)
        codes = _colour_codes(path) if file.format == "PNG" else None
    tags = Block.parse(stated.get("exif"))
    profile = stated.get("icc_profile") or exif.implied_profile(tags, pixels)
    if not (profile or codes):
        profile = _png_profile(stated, grey=np.atleast_3d(pixels).shape[2] < 3)
    metadata = exif.capture_data(tags, pixels.shape) | {"icc_profile": profile}
    frame = Frame(pixels, metadata=metadata, labelled_alpha=pixels.shape[2:] in ((2,), (4,)))
    yield colour.interpreted(frame, codes).upright(exif_flips(tags.value(Tag.Orientation)))


def _colour_codes(path: Path) -> colour.Codes | None:
    """What a PNG says of its primaries and its curve. Its cICP chunk, which Pillow skips, outranks the others."""
    with path.open("rb") as file:
        file.seek(PNG_SIGNATURE_BYTES)
        while (chunk := struct.unpack(">I4s", file.read(8)))[1] != b"IDAT":
            if chunk[1] == b"cICP":
                return colour.Codes(*file.read(2))
            file.seek(chunk[0] + PNG_CHECKSUM_BYTES, 1)
    return None


def _png_profile(stated: dict, *, grey: bool) -> bytes | None:
    """The profile that a PNG's gamma and chromaticities amount to, unless that is sRGB."""
    if "srgb" in stated or not stated.keys() & {"gamma", "chromaticity"}:
        return None
    points = np.reshape(stated.get("chromaticity", (icc.D65, *icc.SRGB_PRIMARIES)), (4, 2))
    white, *primaries = map(tuple, points.tolist())
    if points.min() <= 0:  # some write zeros for "not known"
        white, primaries = icc.D65, list(icc.SRGB_PRIMARIES)
    profile = icc.made(tuple(primaries), white, gamma=1 / stated["gamma"] if stated.get("gamma") else None, grey=grey)
    space = icc.measured(profile)
    return None if space and space.has_srgb_curve and space.has_srgb_primaries else profile


def _palette(file: ImageFile) -> np.ndarray:
    assert file.palette is not None
    return np.frombuffer(file.palette.getdata()[1], np.uint8).reshape(-1, 3)


def _eight_bits(file: ImageFile) -> np.ndarray:
    mode = "L" if file.mode in ("1", "L") else "RGBA" if file.has_transparency_data else "RGB"
    return np.array(file if file.mode == mode else file.convert(mode))
