import os
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import mirestore
from mirestore import report
from mirestore.burst import as_burst
from mirestore.evaluation.baselines import bicubic
from mirestore.evaluation.handheld import rigid
from mirestore.evaluation.simulation import simulate_with_model
from mirestore.improvement import Improvement
from mirestore.model.frame import CoarseMap, FrameModel
from mirestore.model.parameters import Iteration
from mirestore.report.diagnostics import displacements, for_display
from mirestore.report.verdict import verdict

BURST, TRUTH, MODEL = simulate_with_model(
    data.astronaut(), 3, 2, size=(40, 48), blur=[0, 6, 0], noise=[0.01, 0.01, 0.02]
)
MARKUP = '"><script>alert(1)</script> $\\bad$ & <b>'
OPTIONS = {"<b>": "<b>", "lens": Path("private/lens.npy"), "crop": (slice(2, 9), slice(None)), "cfa": None}


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    report.write_report(path, replace(BURST, names=(MARKUP, "\udcff.png", "c.png")), MODEL, TRUTH, OPTIONS)
    return path


def test_the_page_is_self_contained_and_holds_the_result_pixel_for_pixel(page):
    found = tags(page.read_text("utf-8"))
    addresses = [attributes[key] for _, attributes in found for key in ("src", "href") if key in attributes]
    assert len(addresses) == 6  # two pictures and four figures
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


def test_the_options_are_listed_without_their_folders(page):
    table = page.read_text("utf-8").partition("<h2>Options</h2>")[2]
    assert re.findall("<td>(.*?)</td>", table) == ["&lt;b&gt;", "&lt;b&gt;", "lens", "lens.npy", "crop", "2:9, :"]
    assert f"<footer>mirestore {mirestore.__version__}</footer>" in table


@pytest.mark.parametrize("scale", [1, 2])
def test_the_slider_starts_with_the_sharpest_frame_in_the_results_place_and_exposure(scale):
    photo, camera = data.astronaut()[:220, 120:340], {"size": (40, 48), "noise": 0, "shift": 4}
    burst, truth, model = simulate_with_model(photo, 3, scale, blur=[6, 5, 0], gains=[1, 1, 0.6], **camera)
    unmoved = bicubic(mirestore.simulate(photo, 1, scale, blur=0, **camera)[0], scale)
    pictures = [each for _, each in tags(report.restoration_section(burst, model, truth)) if "draggable" in each]
    assert [picture["alt"] for picture in pictures] == ["frame 2 (sharpest)", "result", "frame 0"]
    with Image.open(BytesIO(b64decode(pictures[0]["src"].partition(",")[2]))) as shown:
        assert np.abs(np.asarray(shown) / 255 - unmoved)[10:-10, 10:-10].mean() < 0.012


@pytest.mark.parametrize("trusted_rows", [40, 28, 8])
def test_the_verdict_gives_the_measurement_and_the_share_that_counts(trusted_rows):
    weight_prior = CoarseMap(np.outer(np.arange(40) < trusted_rows, np.ones(48)).astype(np.float32), 1)
    model = replace(MODEL, frames=(FrameModel(), FrameModel(weight_prior=weight_prior), FrameModel(used=False)))
    said = verdict(model, Improvement(2.5, 0.5))
    assert said[0].endswith("has 2.5 times less noise and 2.0 times less fine detail.")
    assert f"count over {trusted_rows / 40:.0%} of the picture" in said[1]
    assert said[-3:] == [
        "The frames hardly move, so enlarging them adds little detail.",
        "Left out: frame 2.",
        "No shake was found, so none was removed.",
    ]


@pytest.mark.parametrize("axis", [0, 1])
def test_the_parts_of_a_model_are_told_and_shown_only_if_it_has_them(page, axis):
    effects = {"readout": 1, "readout_axis": axis, "tone": 0.5, "overlay": True, "flicker": 0.1, "balance": 0.1}
    burst, truth, model = simulate_with_model(data.astronaut(), 2, 1, size=(42, 49), blur=3, **effects)
    section = report.restoration_section(burst, model, truth)
    headings = "<h2>Kernels along the readout", "<h2>Flow", "<h2>Response curve"
    for words in *headings, "rolling shutter", "tone curve", "caption", "evened out", "colour balance", "were followed":
        assert words in section
        assert words not in page.read_text("utf-8")

    kernels = report.plot_readout(model).axes[0].images[0].get_array()
    side = min(kernels.shape) // 2
    last = model.kernel(1, (21, 45.5) if axis else (39, 24.5))
    assert kernels.shape == ((2 * side, 7 * side) if axis else (7 * side, 2 * side))
    assert np.array_equal(kernels[-side:, -side:] > 0, np.pad(last, (side - len(last)) // 2) > 0)
    light, values = report.plot_response(model).axes[0].lines[0].get_data()
    np.testing.assert_allclose(model.response.to_light(values), light, atol=1e-9)


def test_the_maps_show_the_models_flow_and_trust():
    flow, weight_prior = np.full((40, 48, 2), (3, -4), np.float32), np.full((40, 48), 0.25, np.float32)
    usable = np.packbits(np.tri(40, 48, dtype=bool), axis=1)
    model = MODEL.with_frames(
        {1: FrameModel(flow=CoarseMap(flow, 1), weight_prior=CoarseMap(weight_prior, 1), usable=usable)}
    )
    axes = report.plot_flow(model).axes[0]
    assert axes.get_title() == "frame 1"
    np.testing.assert_allclose(axes.images[0].get_array(), 5)
    np.testing.assert_allclose(axes.collections[0].V / axes.collections[0].U, -0.75)
    trust = report.plot_trust(model).axes[1].images[0].get_array()
    assert np.array_equal(trust.filled(-1), np.where(np.tri(40, 48), 0.25, -1))
    assert np.flatnonzero(report.coverage(model.select([1]))[20]).tolist() == list(range(14))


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
