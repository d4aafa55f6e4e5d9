"""Reads HEIC and HEIF."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif
from PIL.ExifTags import Base as Tag

from mirestore.io.channels import split_alpha
from mirestore.io.frame import TRANSPOSE, Frame, Header, Shot, exif_flips
from mirestore.io.metadata import colour, exif
from mirestore.io.metadata.exif_block import Block


def probe(path: Path) -> Header:
    images = _images(path)
    columns, rows = images[0].size
    return Header((rows, columns, 3), count=len(images))


def shot(path: Path) -> Shot | None:
    return exif.shot(Block.parse(_images(path)[0].info.get("exif")))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    images = _images(path)
    for index in indices:
        image = images[index]
        # libheif turns the picture upright. The EXIF orientation only repeats that, and must not be applied.
        pixels = np.array(image)
        pixels, valid = split_alpha(pixels) if image.has_alpha else (pixels, None)
        tags, nclx = Block.parse(image.info.get("exif")), image.info.get("nclx_profile")
        facts = exif.capture_data(tags, pixels.shape) | {"icc_profile": image.info.get("icc_profile")}
        facts["flips"] = exif_flips(tags.value(Tag.Orientation))
        if facts["flips"] & TRANSPOSE:
            facts["readout"] = 1
        codes = colour.Codes(nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None
        yield colour.interpreted(Frame(pixels, valid, metadata=facts), codes)


def _images(path: Path) -> list[pillow_heif.HeifImage]:
    """The main picture, and any others of its size, which make it a burst. None is decoded yet."""
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    return [image for image in file if image.size == file.size]
