"""Small files as cameras write them, made from the formats' specifications and none of the package's code."""

import struct
from fractions import Fraction

import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image
from scipy import ndimage


def _letters(text, side):
    return np.array(["RGB".index(letter) for letter in text]).reshape(side, side)


PATTERNS = {name: _letters(name, 2) for name in ("RGGB", "BGGR", "GRBG", "GBRG")} | {
    "X-Trans": _letters("GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG", 6),
    "quad": _letters("RRGGRRGGGGBBGGBB", 4),
}
# What each EXIF orientation asks a viewer to do with the stored picture.
UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}
XYZ_TO_CAMERA = np.array([[0.7, -0.1, -0.08], [-0.45, 1.25, 0.22], [-0.09, 0.2, 0.6]])
NEUTRAL = np.array([0.5, 1.0, 0.7])
WHITE = 4095


def scene(size=(50, 56), seed=0):
    """A colour picture in 0.1..0.7 that is smooth enough for any demosaicking, with texture enough to align."""
    noise = np.random.default_rng(seed).standard_normal((*size, 4))
    fields = ndimage.gaussian_filter(noise, (2.5, 2.5, 0))
    picture = fields[..., :1] + 0.3 * fields[..., 1:]
    return 0.1 + 0.6 * (picture - picture.min()) / np.ptp(picture)


def handheld(picture, frames=3, noise=0.002):
    """Noisy views of `picture`, the first in place and the others a little shifted."""
    rng = np.random.default_rng(1)
    shifts = [(0, 0), *rng.uniform(-1.5, 1.5, (frames - 1, 2))]
    views = [ndimage.shift(picture, (*shift, 0)[: picture.ndim], mode="mirror") for shift in shifts]
    return [view + rng.normal(0, noise, view.shape) for view in views]


def write_pngs(folder, picture=None):
    """A hand-held burst as 0.png, 1.png and 2.png."""
    folder.mkdir(parents=True)
    for index, frame in enumerate(handheld(scene() if picture is None else picture)):
        Image.fromarray(np.rint(255 * frame).astype(np.uint8)).save(folder / f"{index}.png")
    return folder


def write_shot(path, time, picture=None, camera="Mark I"):
    """A JPEG that was taken at `time`, such as "10:00:07.25", on a fixed day."""
    tags, (whole, _, fraction) = Image.Exif(), time.partition(".")
    tags.update({272: camera, 0x8769: {0x9003: f"2024:05:01 {whole}", 0x9291: fraction}})
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(255 * (scene() if picture is None else picture)).astype(np.uint8)).save(
        path, exif=tags, quality=98
    )
    return path


def write_video(path, frames, codec="ffv1", pixel_format="bgr0", *, options=None, matrix=None, **stated):
    """A clip of RGB or 16-bit grey frames. `stated` are attributes of its codec, such as `color_trc`."""
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as container:
        rows, columns = frames[0].shape[:2]
        stream = container.add_stream(codec, 25, options, height=rows, width=columns, pix_fmt=pixel_format)
        if matrix:
            stream.set_display_matrix(matrix)
        for name, value in stated.items():
            setattr(stream.codec_context, name, value)
        layout = "gray16le" if frames[0].ndim == 2 else "rgb24" if frames[0].dtype == np.uint8 else "rgb48le"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), layout)))
        container.mux(stream.encode())
    return path


def write_fields(path, fields, first_row):
    """An interlaced clip of RGB fields, 50 a second. The first has the rows from `first_row` on."""
    av = pytest.importorskip("av")
    rows, columns = fields[0].shape[:2]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 25, {"flags": "+ilme+ildct", "qp": "4"}, height=2 * rows, width=columns
        )
        graph = av.filter.Graph()
        source = graph.add_buffer(width=columns, height=rows, format="yuv420p", time_base=Fraction(1, 50))
        graph.link_nodes(source, graph.add("weave", "bottom" if first_row else "top"), graph.add("buffersink"))
        for index, field in enumerate(fields):
            graph.vpush(av.VideoFrame.from_ndarray(np.ascontiguousarray(field), "rgb24").reformat(format="yuv420p"))
            if index % 2:
                woven = graph.vpull()
                woven.pts, woven.time_base = index // 2, Fraction(1, 25)
                container.mux(stream.encode(woven))
        container.mux(stream.encode())
    return path


def tiled(period, size):
    return np.asarray(period)[np.ix_(*(np.arange(n) % p for n, p in zip(size[:2], np.shape(period), strict=False)))]


def mosaic(picture, pattern):
    return np.take_along_axis(picture, tiled(pattern, picture.shape)[..., None], 2)[..., 0]


def write_dng(
    path, light, pattern=None, *, black=((64,),), margins=(0, 0), orientation=1, tags=(), without=(), **storage
):
    """A DNG of camera RGB: a mosaic, or linear if there is no pattern, or monochrome if `light` is grey.

    `tags` replace those of the same code. `storage` goes to tifffile, but for `counts`, which replace the light's.
    """
    black = np.array(black)
    samples = light if pattern is None else mosaic(light, pattern)
    counts = np.rint(
        tiled(black, light.shape).reshape(*light.shape[:2], -1) + np.atleast_3d(samples) * (WHITE - black.max())
    )
    counts = np.pad(counts.clip(0, WHITE), [(margins[0], 0), (margins[1], 0), (0, 0)]).astype(np.uint16).squeeze()
    depth = 3 if counts.ndim == 3 else 1
    levels = np.broadcast_to(black.reshape(*black.shape[:2], -1), (*black.shape[:2], depth))
    fields = [
        (271, "s", 0, "Pinhole"),
        (272, "s", 0, "Mark I"),
        (274, "H", 1, orientation),
        (33434, "2I", 1, (1, 30)),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50713, "H", 2, black.shape[:2]),
        (50714, "I", levels.size, levels.ravel().tolist()),
        (50717, "I", depth, (WHITE,) * depth),
        (50829, "I", 4, (*margins, *counts.shape[:2])),
    ]
    if light.ndim == 3:
        fields += [
            (50721, "2i", 9, _fractions(XYZ_TO_CAMERA)),
            (50778, "H", 1, 21),
            (50728, "2I", 3, _fractions(NEUTRAL)),
        ]
    if pattern is not None:
        fields += [(33421, "H", 2, pattern.shape), (33422, "B", pattern.size, pattern.ravel().tolist())]
    photometric = "rgb" if depth == 3 else "minisblack"
    stated = {field[0]: (*field, True) for field in (*fields, *tags) if field[0] not in without}
    counts = storage.pop("counts", counts)
    tifffile.imwrite(path, counts, photometric=photometric, metadata=None, extratags=list(stated.values()), **storage)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[262].overwrite(34892 if pattern is None else 32803)
    return path


def gain_maps(maps, size):
    """An OpcodeList2 tag with a grid of gains for each (row, column) of a 2×2 pattern."""
    block = struct.pack(">I", len(maps))
    for (top, left), gains in maps.items():
        spacing = [1 / (nodes - 1) for nodes in gains.shape]
        body = struct.pack(">10I4dI", top, left, *size, 0, 1, 2, 2, *gains.shape, *spacing, 0, 0, 1)
        body += gains.astype(">f4").tobytes()
        block += struct.pack(">4I", 9, 0x01030000, 1, len(body)) + body
    return 51009, 7, len(block), block


def rendering(path):
    """LibRaw's own sRGB picture of a RAW file, with the camera's white balance and no brightening."""
    with rawpy.imread(str(path)) as raw:
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "output_bps": 16}
        return raw.postprocess(gamma=(2.4, 12.92), **options) / 65535


def _fractions(values):
    return [part for value in values.flat for part in (round(value * 10_000), 10_000)]
