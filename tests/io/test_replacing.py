"""A result may be replaced only while it is as it was written."""

import numpy as np
import pytest
import tifffile
from cameras import scene
from PIL import Image

from mirestore import InputError, write
from mirestore.burst import as_burst
from mirestore.io import check_replaceable, write_video


@pytest.mark.parametrize(
    "suffix", ["png", "jpg", "tif", "dng", "fits", "npy", "jp2", "ppm", "ser", "mp4", "mov", "mkv"]
)
def test_one_changed_byte_breaks_the_seal(tmp_path, suffix):
    path, is_video = tmp_path / f"a.{suffix}", suffix.startswith("m")
    pytest.importorskip("av" if is_video else "astropy" if suffix == "fits" else "numpy")
    if is_video:
        write_video(path, np.random.default_rng(0).random((3, 64, 64, 3)))
    else:
        write(path, scene(), like=as_burst(scene()), recipe="f" * 64)
    check_replaceable(path)
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="has been changed since"):
        check_replaceable(path)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_an_edit_that_keeps_the_tags_is_the_users_own(tmp_path, suffix):
    write(tmp_path / f"a.{suffix}", scene())
    with Image.open(tmp_path / f"a.{suffix}") as file:
        file.rotate(180).save(tmp_path / f"b.{suffix}", exif=file.info["exif"])
    with pytest.raises(InputError, match="has been changed since"):
        check_replaceable(tmp_path / f"b.{suffix}")


def test_a_mark_with_no_seal_proves_nothing(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", scene(), photometric="rgb", software="mirestore 0.1.0 (generation 1)")
    with pytest.raises(InputError, match="left no seal"):
        check_replaceable(tmp_path / "a.tif")
