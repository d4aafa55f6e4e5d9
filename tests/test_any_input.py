"""`restore` on whatever people have: RAW files of every layout, and arrays of every shape, type and stride."""

import numpy as np
import pytest
import rawpy
from cameras import NEUTRAL, PATTERNS, UPRIGHT, handheld, scene, write_dng
from hypothesis import given, settings
from hypothesis import strategies as st

import mirestore
from mirestore.burst import as_burst
from mirestore.cli import main

# Every pattern and every orientation at least once. The reader's own tests cross them all.
LAYOUTS = list(zip([*PATTERNS, "linear", "monochrome"], UPRIGHT, strict=True))


@pytest.mark.parametrize(("sensor", "orientation"), LAYOUTS)
def test_a_dng_burst_becomes_a_dng_of_the_scene(tmp_path, sensor, orientation):
    light = scene((53, 60))[..., 1] if sensor == "monochrome" else scene((53, 60)) * NEUTRAL
    pattern = PATTERNS.get(sensor)
    layout = {
        "orientation": orientation,
        "margins": (3, 5),
        "black": [[64]] if pattern is None else [[50, 60], [70, 80]],
    }
    for index, frame in enumerate(handheld(light)):
        write_dng(tmp_path / f"{index}.dng", frame, pattern, **layout)
    assert main(["restore", str(tmp_path), "-o", str(tmp_path / "out.dng")]) == 0

    with rawpy.imread(str(tmp_path / "out.dng")) as raw:
        assert raw.sizes.flip == 0
        result = np.atleast_3d(raw.raw_image_visible)[..., :3] / raw.white_level
    # LibRaw gives up a row and a column of a Bayer sensor to make odd margins even.
    visible = light if sensor in ("X-Trans", "linear", "monochrome") else light[1:, 1:]
    error = result - np.atleast_3d(UPRIGHT[orientation](visible))
    assert np.abs(error).mean() < 0.008  # a shift by one pixel gives twice this
    assert np.abs(error.mean(axis=(0, 1))).max() < 0.002  # the black levels differ by 0.0025 and more


# A type, and the counts that the scene's 0 and 1 become.
UNITS = [
    ("u1", 0, 255),
    ("i1", -128, 127),
    ("u2", 0, 4095),
    (">u2", 0, 65535),
    ("i2", -3000, 3000),
    ("i4", 0, 1000),
    ("f2", 0, 1),
    ("f4", 0, 1e-6),
    ("f8", -1e5, 1e5),
]


@pytest.mark.parametrize(("dtype", "low", "high"), UNITS)
@settings(max_examples=3, derandomize=True, database=None, deadline=None)
@given(
    size=st.tuples(st.integers(40, 64), st.integers(40, 64)),
    bands=st.sampled_from([None, 1, 2, 3, 4, 5]),
    count=st.integers(1, 3),
    scale=st.integers(1, 2),
    step=st.sampled_from([1, -1, 2]),
    order=st.sampled_from("CF"),
)
def test_arrays_of_any_shape_type_and_stride(dtype, low, high, size, bands, count, scale, step, order):
    picture = scene(size)[..., 0 if bands is None else np.arange(bands) % 3]
    counts = low + (high - low) * np.array(handheld(picture, count))
    counts = counts if "f" in dtype else np.rint(counts)
    stored = np.array(counts.repeat(2, axis=2) if step == 2 else counts[:, :, ::step], dtype, order=order)
    stored.flags.writeable = False

    result = mirestore.restore(stored[:, :, ::step], scale=scale, max_blur=0)
    assert result.dtype == np.float32
    assert result.shape == (scale * size[0], scale * size[1], *picture.shape[2:])
    black, white = as_burst(stored).levels
    reduced = result.astype(float).reshape(size[0], scale, size[1], scale, *picture.shape[2:]).mean(axis=(1, 3))
    assert np.abs((black + (white - black) * reduced - low) / (high - low) - picture).mean() < 0.01
