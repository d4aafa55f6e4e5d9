"""Reads PNG, JPEG, BMP and WebP."""

import logging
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

from mirestore.io import exif
from mirestore.io.formats import Frame, Header, RefusedError, exif_flips, orient, split_alpha

# Named one by one because `Image.open` would guess the format, and has a pixel limit below that of a large camera.
_OPENERS: dict[str, type[ImageFile]] = {
    ".png": PngImageFile,
    ".jpg": JpegImageFile,
    ".jpeg": JpegImageFile,
    ".jpe": JpegImageFile,
    ".bmp": BmpImageFile,
    ".webp": WebPImageFile,
}

# libpng says this of every interlaced file, and then reads it right.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace handling" not in record.getMessage())


def probe(path: Path) -> Header:
    with _OPENERS[path.suffix.lower()](path) as file:
        if getattr(file, "is_animated", False):
            raise RefusedError("it is an animation; save its frames as files, a multi-page TIFF or a video")
        software = exif.parse(file.info.get("exif")).get(Tag.Software, "")
        return Header((file.height, file.width, len(file.getbands())), software=str(software))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    with _OPENERS[path.suffix.lower()](path) as file:
        # Pillow would cut 16-bit colour to 8 bits.
        pixels = imagecodecs.png_decode(path.read_bytes()) if file.format == "PNG" else _eight_bits(file)
        tags, profile = exif.parse(file.info.get("exif")), file.info.get("icc_profile")
    pixels = orient(pixels, exif_flips(tags.get(Tag.Orientation)))
    pixels, valid = split_alpha(pixels) if pixels.shape[2:] in ((2,), (4,)) else (pixels, None)
    yield Frame(pixels, valid, metadata=exif.capture_data(tags, pixels.shape) | {"icc_profile": profile})


def _eight_bits(file: ImageFile) -> np.ndarray:
    mode = "L" if file.mode in ("1", "L") else "RGBA" if file.has_transparency_data else "RGB"
    return np.array(file if file.mode == mode else file.convert(mode))
