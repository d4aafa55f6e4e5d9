"""What the makers' own containers do unlike TIFF."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest
import rawpy
from cameras import PATTERNS, tiled
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from mirestore.io.metadata import exif
from mirestore.io.metadata.exif_block import Block
from mirestore.io.raw import capture, decoding

CREDITS = {Tag.Make: "Pinhole", Tag.Model: "Mark I", Tag.Artist: "Ada", Tag.Copyright: "Ada, 2024"}
DETAILS = {Tag.FocalLengthIn35mmFilm: 36, Tag.DateTimeOriginal: "2024:05:01 10:00:07"}


def tiff(tags, order="<"):
    block = Image.Exif()
    block.endian = order
    block.update(tags)
    return block.tobytes().removeprefix(b"Exif\0\0")


def box(kind, content):
    return (len(content) + 8).to_bytes(4) + kind + content


WHOLE = CREDITS | {IFD.Exif: DETAILS}
PREVIEW = b"\xff\xd8\xff\xe1" + (len(tiff(WHOLE)) + 8).to_bytes(2) + b"Exif\0\0" + tiff(WHOLE) + b"\xff\xd9"
CANON = box(b"uuid", bytes(16) + box(b"CMT1", tiff(CREDITS)) + box(b"CMT2", tiff(DETAILS)))
CONTAINERS = {
    "a.raf": b"FUJIFILMCCD-RAW ".ljust(84, b"\0") + struct.pack(">2I", 92, len(PREVIEW)) + PREVIEW,
    "a.cr3": box(b"ftyp", b"crx \0\0\0\1") + box(b"moov", CANON),
    "a.orf": b"IIRO" + tiff(WHOLE)[4:],
    "b.orf": b"MMOR" + tiff(WHOLE, ">")[4:],
    "a.rw2": b"IIU\0" + tiff({Tag.Make: "Pinhole", 0x2E: PREVIEW, IFD.Exif: {Tag.FocalLength: 18.0}})[4:],
    "a.mrw": b"\0MRM" + bytes(4) + b"\0TTW" + bytes(4) + tiff(WHOLE, ">"),
    "a.nef": tiff(WHOLE, ">"),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_camera_credits_focal_length_and_time_are_found(tmp_path, name):
    (tmp_path / name).write_bytes(CONTAINERS[name])
    tags = capture.tags_of(tmp_path / name)
    facts = exif.capture_data(tags, (2400, 3600))
    assert {tag: Block.parse(facts["exif"]).value(tag).decode() for tag in CREDITS} == CREDITS
    assert facts["focal_length"] == pytest.approx(3600)
    assert exif.shot(tags).time.isoformat() == "2024-05-01T10:00:07"


def test_the_pattern_of_a_cropped_sensor_is_asked_for_where_it_is_visible():
    def colour(row, column):
        assert row >= 7 and column >= 624, "LibRaw's X-Trans pattern is wrong in the margin"
        return PATTERNS["X-Trans"][(row - 7) % 6, (column - 624) % 6]

    raw = SimpleNamespace(
        sizes=rawpy.ImageSizes._make([0] * len(rawpy.ImageSizes._fields))._replace(top_margin=7, left_margin=624),
        raw_color=colour,
        raw_image_visible=np.zeros((60, 60), np.uint16),
        black_level_per_channel=[10, 20, 30, 20],
        num_colors=3,
        color_desc=b"RGBG",
    )
    _, pattern, black = decoding._sensor(raw)
    assert np.array_equal(pattern, PATTERNS["X-Trans"])
    assert np.array_equal(black, 10 + 10 * tiled(pattern, black.shape))
