"""Reads TIFF: any depth, planar or not, one page or a stack."""

import logging
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from mirestore.burst import has_alpha
from mirestore.io.channels import grey_if_equal, split_alpha
from mirestore.io.frame import Frame, Header, RefusedError, Shot, exif_flips
from mirestore.io.metadata import colour, exif
from mirestore.io.metadata.calibration import Calibration
from mirestore.io.metadata.exif_block import Block

# tifffile's letters for axes: rows, columns and samples; and time, a plain sequence of pages, and no label.
PIXEL_AXES, FRAME_AXES = "YXS", "TIQ"
NOT_FRAMES = {"C": "channels", "Z": "depths", "E": "wavelengths"}
PICTURES = {PHOTOMETRIC[name] for name in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED")}

# tifffile says this of no-data values that GDAL writes and reads, and `_no_data` parses them itself.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


def probe(path: Path) -> Header:
    with TiffFile(path) as file:
        pages = _pages(file)
        _check_whole(file)
        layouts = [page.keyframe for page in pages]
        largest = max(layouts, key=lambda layout: layout.size)
        shape = (largest.imagelength, largest.imagewidth, largest.samplesperpixel)
        return Header(shape, count=len(pages), software=layouts[0].software)


def shot(path: Path) -> Shot | None:
    return exif.shot(_exif(path))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    with TiffFile(path) as file:
        pages = _pages(file)
        masks, tags = _mask_pages(file), _exif(path)
        for index in indices:
            page, layout = pages[index], pages[index].keyframe
            if (no_data := _no_data(layout)) is not None:
                layout.nodata = no_data  # what tifffile fills missing tiles with
            frame = _frame(page.asarray(), layout)
            if (mask := _mask(masks[page.offset]) if page.offset in masks else _mask_file(path)) is not None:
                frame.valid = _both(frame.valid, mask)
            flips = exif_flips(layout.tags.valueof("Orientation"))
            frame.metadata = exif.capture_data(tags, frame.pixels.shape) | {
                "icc_profile": layout.iccprofile or exif.implied_profile(tags, frame.pixels),
                "calibration": Calibration.of(file, layout, flips),
                "no_data": no_data,
            }
            yield colour.interpreted(frame).upright(flips)


def _exif(path: Path) -> Block:
    with path.open("rb") as file:
        return Block.read(file)


def _pages(file: TiffFile) -> list[Any]:
    """The pages that are frames, thumbnails and masks aside."""
    stacks = [series for series in file.series if not (series.keyframe.is_reduced or series.keyframe.is_mask)]
    if not stacks:
        raise RefusedError("it holds no picture")
    if file.is_ome and len(stacks) > 1:
        raise RefusedError(f"it holds {len(stacks)} OME images, such as stage positions; export each to its own file")
    # ImageJ calls the pages of any plain stack slices.
    frame_axes = FRAME_AXES + "Z" if file.is_imagej else FRAME_AXES
    for series in stacks:
        paged = [axis for axis, n in zip(series.axes, series.shape, strict=True) if n > 1 and axis not in PIXEL_AXES]
        if len(paged) > 1 or (paged and paged[0] not in frame_axes):
            what = " and ".join(NOT_FRAMES[axis] for axis in paged if axis in NOT_FRAMES) or "another kind of series"
            raise RefusedError(f"its pages are {what} (axes {series.axes}), not frames in time")
        if series.is_multifile or len(series) * series.keyframe.size != series.size:
            raise RefusedError("it does not have a page of its own for each frame")
    return [page for series in stacks for page in series]


def _mask_pages(file: TiffFile) -> dict[int, Any]:
    """Each transparency mask, by the offset of the last picture before it."""
    if not any(series.keyframe.is_mask for series in file.series):
        return {}
    masks, picture = {}, 0
    for page in (page.aspage() for page in file.pages):
        if page.is_reduced:
            continue
        if page.is_mask:
            masks[picture] = page
        else:
            picture = page.offset
    return masks


def _mask_file(path: Path) -> np.ndarray | None:
    """The mask that GDAL keeps beside a TIFF unless it is asked to put it inside."""
    sidecar = path.with_name(f"{path.name}.msk")
    if not sidecar.is_file():
        return None
    with TiffFile(sidecar) as file:
        return _mask(file.pages.first)


def _mask(page: Any) -> np.ndarray:
    return np.asarray(np.atleast_3d(_channels_last(page.asarray(), page.keyframe)).all(axis=2))


def _check_whole(file: TiffFile) -> None:
    """Refuse a stack that was cut short, of which tifffile would give the first pages without complaint."""
    last = file.pages[-1]
    file.filehandle.seek(file.pages.next_page_offset or 0)
    (link,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    end = max(start + length for start, length in zip(last.dataoffsets, last.databytecounts, strict=True))
    if max(link + 1, end) > file.filehandle.size:
        raise RefusedError("it is truncated")


def _frame(pixels: np.ndarray, layout: Any) -> Frame:
    # tifffile gives JPEG-compressed YCbCr as RGB.
    if layout.photometric not in PICTURES and layout.compression != COMPRESSION.JPEG:
        raise RefusedError(f"its colour model, {PHOTOMETRIC(layout.photometric).name}, is not supported")
    if pixels.dtype.kind == "c":
        raise RefusedError("it holds complex numbers")
    pixels, valid = _masked(_channels_last(pixels, layout), layout)

    if layout.photometric == PHOTOMETRIC.PALETTE:
        # Colour maps have 16 bits, though most were made from 8.
        colours = grey_if_equal(layout.colormap.T)
        colours = colours if (colours % 257).any() else (colours // 257).astype(np.uint8)
        return Frame(colours[pixels.astype(np.intp)], valid)

    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
    if pixels.dtype.kind != "u":
        if layout.photometric == PHOTOMETRIC.MINISWHITE:
            pixels = 1 - pixels if pixels.dtype.kind == "f" else ~pixels
        return Frame(pixels, valid)
    white = 2 ** int(np.max(layout.bitspersample)) - 1
    if layout.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = white - pixels
    if layout.photometric == PHOTOMETRIC.SEPARATED:
        light = 1 - pixels.astype(np.float32) / white
        pixels = np.rint(light[..., :3] * light[..., 3:4] * white).astype(pixels.dtype)
    if white < 255:
        return Frame(pixels * (255 // white), valid)
    return Frame(pixels, valid, levels=(0.0, float(white)))


def _channels_last(pixels: np.ndarray, layout: Any) -> np.ndarray:
    pixels = pixels.reshape(layout.shape)
    return np.moveaxis(pixels, layout.axes.index("S"), -1) if "S" in layout.axes else pixels


def _masked(pixels: np.ndarray, layout: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The pixels without alpha, and those of them that are neither transparent nor marked as holding no data."""
    last, valid = layout.extrasamples[-1] if layout.extrasamples else None, None
    if last == EXTRASAMPLE.ASSOCALPHA:
        pixels, valid = _unmultiplied(pixels)
    # Many writers label any fourth band as alpha, so the values have to agree before a band is dropped.
    if last == EXTRASAMPLE.UNASSALPHA and (has_alpha([pixels]) or not pixels[..., -1].any()):
        pixels, valid = split_alpha(pixels)
    if (no_data := _no_data(layout)) is not None:
        missing = np.isnan(pixels) if np.isnan(no_data) else pixels == no_data
        # In 8 bits the value is also that of a pure colour's other channels, so only all of them together mean no data.
        across_bands = np.all if pixels.dtype == np.uint8 else np.any
        valid = _both(valid, np.asarray(~across_bands(np.atleast_3d(missing), axis=2)))
    return pixels, valid


def _no_data(layout: Any) -> np.generic | None:
    """GDAL's no-data value in the pixels' own type, if they can hold it."""
    text = layout.tags.valueof("GDAL_NODATA")
    if not text:
        return None
    value, dtype = float(text.replace(",", ".")), np.dtype(layout.dtype)
    if dtype.kind == "f":
        # The type's limit is often printed with so few digits that it lies beyond itself.
        limit = float(np.finfo(dtype).max)
        return dtype.type(np.clip(value, -limit, limit) if np.isfinite(value) else value)
    fits = dtype.kind in "iu" and value.is_integer() and np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max
    return dtype.type(value) if fits else None


def _both(valid: np.ndarray | None, more: np.ndarray) -> np.ndarray:
    return more if valid is None else valid & more


def _unmultiplied(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    alpha = pixels[..., -1:]
    plain = pixels * (opaque / np.where(alpha > 0, alpha, opaque))
    if pixels.dtype.kind != "f":
        plain = np.rint(plain).clip(max=opaque)
    return split_alpha(plain.astype(pixels.dtype))
