"""Loose files as bursts."""

import numpy as np
import pytest
import tifffile
from cameras import PATTERNS, scene, write_dng, write_shot

from mirestore import RestorationWarning, read, write
from mirestore.io.grouping import by_capture_time


def bursts(folder, gap):
    groups, errors = by_capture_time(sorted(folder.iterdir()), gap)
    assert not errors
    return [[file.name for file in (*group.files, *group.twins)] for group in groups]


def test_files_go_by_their_times_to_a_fraction_of_a_second_and_not_by_their_names(tmp_path):
    for name, time in {
        "9998": "10:00:59.5",
        "9999": "10:01:00.25",
        "0001": "10:01:01.25",
        "0002": "10:01:02.5",
    }.items():
        write_shot(tmp_path / f"{name}.jpg", time)
    assert bursts(tmp_path, 1) == [["0002.jpg"], ["9998.jpg", "9999.jpg", "0001.jpg"]]


def test_cameras_stay_apart_and_twins_count_once(tmp_path):
    for index in range(2):
        write_dng(tmp_path / f"a{index}.dng", scene(), PATTERNS["RGGB"], tags=[(36867, "s", 0, "2024:05:01 10:00:00")])
        for name, camera in ("a", "Mark I"), ("b", "Mark I"), ("c", "Mark II"):
            write_shot(tmp_path / f"{name}{index}.jpg", "10:00:00", camera=camera)
    assert bursts(tmp_path, 0) == [["a0.dng", "a1.dng", "a0.jpg", "a1.jpg"], ["b0.jpg", "b1.jpg"], ["c0.jpg", "c1.jpg"]]


def test_a_stack_is_a_burst_a_result_is_none_and_a_file_with_no_time_is_named(tmp_path):
    write(tmp_path / "a.tif", scene(), like=read(write_shot(tmp_path / "a.jpg", "10:00:00")))
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((5, 16, 16)))
    tifffile.imwrite(tmp_path / "untimed.tif", np.zeros((16, 16)))
    with pytest.warns(RestorationWarning, match=r"untimed\.tif states no capture time"):
        assert bursts(tmp_path, 5) == [["a.jpg"], ["stack.tif"]]


def test_fits_files_go_by_their_cards(tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    cards = [
        {"DATE-OBS": "2024-05-01T23:59:58.5"},
        {"DATE-OBS": "2024-05-02", "TIME-OBS": "00:00:20"},
        {"DATE-OBS": "2024-05-02T00:00:40", "FILTER": "Ha"},
        {"DATE-OBS": "2024-05-02T00:00:51"},
    ]
    for index, each in enumerate(cards):
        fits.writeto(tmp_path / f"{index}.fits", np.zeros((16, 16)), fits.Header(each))
    assert bursts(tmp_path, 30) == [["0.fits", "1.fits"], ["2.fits"], ["3.fits"]]
