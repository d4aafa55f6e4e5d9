import os
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from skimage import data

import mirestore
from mirestore import report
from mirestore.burst import as_burst
from mirestore.evaluation.handheld import rigid
from mirestore.evaluation.simulation import simulate_with_model
from mirestore.model.frame import FrameModel
from mirestore.model.parameters import Iteration
from mirestore.report.diagnostics import displacements, for_display

BURST, TRUTH, MODEL = simulate_with_model(
    data.astronaut(), 3, 2, size=(40, 48), blur=[0, 6, 0], noise=[0.01, 0.01, 0.02]
)
MARKUP = '"><script>alert(1)</script> $\\bad$ & <b>'


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    report.write_report(path, replace(BURST, names=(MARKUP, "\udcff.png", "c.png")), MODEL, TRUTH)
    return path


def test_the_page_is_self_contained_and_holds_the_result_pixel_for_pixel(page):
    found = tags(page.read_text("utf-8"))
    addresses = [attributes[key] for _, attributes in found for key in ("src", "href") if key in attributes]
    assert len(addresses) == 6
    assert all(address.startswith("data:image/png;base64,") for address in addresses)
    with Image.open(BytesIO(b64decode(addresses[1].partition(",")[2]))) as result:
        np.testing.assert_allclose(np.asarray(result), 255 * TRUTH, atol=0.51)


def test_names_stay_text(page, tmp_path):
    scores = mirestore.compare(
        BURST, {MARKUP: TRUTH, f"failing {MARKUP}": lambda burst, scale: {}[MARKUP]}, model=MODEL
    )
    report.write_page(tmp_path / "page.html", MARKUP, [report.comparison_section(scores, MARKUP)])
    for text in page.read_text("utf-8"), (tmp_path / "page.html").read_text("utf-8"):
        names = [tag for tag, _ in tags(text)]
        assert (names.count("script"), names.count("b")) == (1, 0)
        assert "&lt;script&gt;alert(1)" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_slider_starts_halfway_in_a_browser(page, tmp_path):
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *flags.split(), *as_root, f"--user-data-dir={tmp_path}", "--dump-dom", page.as_uri()]
    drawn = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.findall(r"clip-path: inset\(0px 0px 0px ([\d.]+)px\)", drawn) == ["47.5"]


def test_sharp_and_clean_frames_have_the_larger_share():
    sharp, shaken, noisy = report.shares(MODEL)
    assert sharp + shaken + noisy == pytest.approx(1)
    assert sharp == pytest.approx(4 * noisy)
    assert shaken < sharp / 5


def test_coverage_follows_motion_masks_and_dropped_frames():
    usable = np.ones((40, 48), bool)
    usable[10:12, 20:22] = False
    moved = FrameModel(rigid(np.array([5, 0, 0]), np.zeros(2)), usable=np.packbits(usable, axis=1))
    expected = np.full((40, 48), 2)
    expected[:5] = expected[15:17, 20:22] = 1
    assert np.array_equal(
        report.coverage(replace(MODEL, frames=(FrameModel(), moved, FrameModel(used=False)))), expected
    )


def test_displacements_give_back_a_pose():
    frame = FrameModel(rigid(np.array([2, -3, np.radians(1.5)]), np.array(MODEL.camera.centre)))
    np.testing.assert_allclose(displacements(replace(MODEL, frames=(frame,))), [[2, -3, 1.5]])


def test_figures_show_the_models_own_numbers():
    history = Iteration(2, 5.0, 0.5), Iteration(2, 4.0, 0.2), Iteration(1, 7.0, 0.3)
    cost, change = report.plot_convergence(replace(MODEL, history=history)).axes
    assert [list(line.get_ydata()) for line in cost.lines] == [[0, -1], [0]]
    assert [list(line.get_ydata()) for line in change.lines] == [[0.5, 0.2], [0.3]]
    np.testing.assert_allclose([bar.get_height() for bar in report.plot_frames(MODEL).axes[1].patches], MODEL.noise)
    still = report.plot_kernels(MODEL, [0], points=2).axes[0].images[0].get_array()
    assert np.count_nonzero(still) == 4


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 2), (8, 8, 5)])
def test_any_bands_are_shown_as_rgb(shape):
    image = np.full(shape, 0.2, np.float32)
    assert np.array_equal(for_display(image, as_burst([image]), MODEL), np.full((8, 8, 3), 51))
