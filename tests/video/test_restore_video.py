"""A result for each frame, on its own grid, from a window that slides over each shot."""

import weakref
from dataclasses import replace
from itertools import count, islice, pairwise

import numpy as np
import pytest
from bursts import photo, psnr
from cameras import write_fields, write_video

from mirestore import InputError, read, restore_video
from mirestore.cli import main
from mirestore.io import Clip, choosing
from mirestore.io.clip import one_by_one
from mirestore.video import fitting
from mirestore.video.windows import shots, windows

NOISE = 0.04
QUICK = {"max_blur": 0, "workers": 1}


def pan(length, top=40, left=90, colour=False):
    """Sharp frames of a camera that moves by whole pixels."""
    return [photo(colour)[top + t : top + t + 48, left + 2 * t : left + 2 * t + 56] for t in range(length)]


def noisy(frames, noise=NOISE):
    random = np.random.default_rng(0)
    return [np.rint(255 * random.normal(frame, noise).clip(0, 1)).astype(np.uint8) for frame in frames]


def gains(frames, results, truths):
    return [
        psnr(image, truth) - psnr(frame / 255, truth)
        for frame, image, truth in zip(frames, results, truths, strict=True)
    ]


def shot_lengths(frames):
    return [len(list(shot)) for shot in shots(one_by_one(frames))]


def test_each_result_is_on_its_own_grid_and_flickers_less_than_the_frames():
    truths = pan(8)
    frames = noisy(truths)
    results = list(restore_video(iter(frames), window=5, workers=1))
    assert min(gains(frames, results, truths)) > 6

    def flicker(images):
        return np.std([later[6:-7, 6:-8] - earlier[7:-6, 8:-6] for earlier, later in pairwise(images)])

    assert flicker(results) < 0.25 * flicker(np.array(frames) / 255)


def test_each_result_has_its_own_frames_exposure():
    truths = [truth * gain for truth, gain in zip(pan(5), [1, 0.9, 0.8, 0.7, 0.6], strict=True)]
    results = restore_video(noisy(truths, 0.01), window=3, **QUICK)
    np.testing.assert_allclose([image.mean() for image in results], np.mean(truths, axis=(1, 2)), rtol=0.01)


@pytest.mark.parametrize(
    ("length", "window", "starts"),
    [(6, 3, [0, 0, 1, 2, 3, 3]), (6, 4, [0, 0, 1, 2, 2, 2]), (3, 1, [0, 1, 2]), (3, 7, [0, 0, 0]), (1, 7, [0])],
)
def test_a_window_is_centred_and_stops_at_the_ends(length, window, starts):
    found = [each for shot in shots(one_by_one(pan(length))) for each in windows(shot, window)]
    assert [each.burst.names for each in found] == [
        tuple(f"frame {n}" for n in range(length)[start : start + window]) for start in starts
    ]
    assert [each.burst.names[each.reference] for each in found] == [f"frame {n}" for n in range(length)]


@pytest.mark.parametrize("length", [1, 2])
def test_a_clip_shorter_than_the_window_is_restored(length):
    truths = pan(length, colour=True)
    results = list(restore_video(noisy(truths), workers=1))
    assert [(image.shape, image.dtype) for image in results] == [((48, 56, 3), np.float32)] * length
    assert min(gains(noisy(truths), results, truths)) > 2


def test_nothing_shows_through_a_cut_or_a_black_frame():
    truths = [*pan(3), *pan(3, 120, 130), np.zeros((48, 56)), *pan(3, 123, 136)]
    frames = noisy(truths)
    frames[6][:] = 0
    assert shot_lengths(frames) == [3, 3, 1, 3]
    results = list(restore_video(frames, **QUICK))
    assert np.abs(results.pop(6)).max() < 0.5 / 255
    del frames[6], truths[6]
    assert min(gains(frames, results, truths)) > 3


def test_flat_cards_are_shots_of_their_own_and_a_fade_is_one():
    cards = [np.full((32, 32, 3), colour, np.uint8) for colour in [(200, 0, 0), (200, 0, 0), (0, 0, 200), 0, 0]]
    assert shot_lengths(cards) == [2, 1, 2]
    assert shot_lengths(noisy([truth * (t + 1) / 6 for t, truth in enumerate(pan(6))], 0.005)) == [6]


def test_an_endless_source_is_read_only_as_needed_and_then_let_go():
    taken, still = [], noisy(pan(1))[0]

    def camera():
        for number in count():
            taken.append(number)
            yield still

    assert len(list(islice(restore_video(camera(), window=3, **QUICK), 4))) == 4
    assert len(taken) == 5
    held = []

    def watched():
        for frame in one_by_one(camera()):
            held.append(weakref.ref(frame[0]))
            yield frame

    sliding = windows(next(shots(watched())), 3)
    assert len(list(islice(sliding, 20))) == 20
    assert sum(frame() is not None for frame in held) <= 5  # the window, and the first frame for comparison


def test_a_source_may_fill_one_array_again():
    frames, buffer = noisy(pan(3)), np.empty((48, 56), np.uint8)
    refilled = (np.copyto(buffer, frame) or buffer for frame in frames)
    assert np.array_equal(list(restore_video(refilled, **QUICK)), list(restore_video(np.array(frames), **QUICK)))


def models_of(frames, length, **settings):
    links = fitting.fitted(next(shots(one_by_one(frames))), length, **QUICK, **settings)
    return [fitting.window_model(each) for each in windows(links, length)]


def test_motion_is_chained_across_blocks_and_each_frame_is_fitted_about_once(monkeypatch):
    fits, fit = [], fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *frames, **options: fits.append(1) or fit(*frames, **options))
    for model in models_of(noisy(pan(9), 0.005), 5)[2:-2]:
        expected = [[24 + step, 28 + 2 * step, 1] for step in range(-2, 3)]
        np.testing.assert_allclose(model.motion @ [24, 28, 1], expected, atol=0.2)
    assert len(fits) == 2


def test_settings_do_not_jump_within_a_shot():
    random = np.random.default_rng(0)
    frames = [random.normal(500 * truth, 2 + 20 * (t > 3)) for t, truth in enumerate(pan(7))]
    models = models_of(frames, 3, scale=2, lens=None)
    assert len({replace(model.response, ceiling=1) for model in models}) == 1
    assert all(np.array_equal(model.lens, models[0].lens) for model in models)


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (7, {}, "not int"),
        ("missing.mp4", {}, "no such file"),
        ([], {"window": 0}, "window"),
        ([], {"scale": 5}, "scale"),
    ],
)
def test_bad_requests_fail_at_the_call(frames, options, cause):
    with pytest.raises(InputError, match=cause):
        restore_video(frames, **options)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "no frames"),
        ([np.zeros((8, 8))], "too small"),
        ([np.zeros((16, 16)), np.zeros((16, 17))], "frame 1 has size"),
    ],
)
def test_bad_frames_are_named(frames, cause):
    with pytest.raises(InputError, match=cause):
        list(restore_video(frames))


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mkv", noisy(pan(4, colour=True)))


def command(*arguments):
    return main(["video", *map(str, arguments), "--max-blur", "0", "--workers", "1"])


def test_the_command_writes_what_restore_video_gives(clip, tmp_path, monkeypatch, capsys):
    results = np.array(list(restore_video(clip, 3, 2, **QUICK))).clip(0, 1)
    monkeypatch.setattr(choosing, "MAX_FRAMES", 3)  # the limit of a burst is not that of a clip
    monkeypatch.setattr(choosing, "LONG_BURST_SAMPLES", 0)
    for name in ("sharp", "sharp.mp4"):
        assert command(clip, "-o", tmp_path / name, "--scale", 2, "--window", 3) == 0
    monkeypatch.undo()
    assert np.abs(read(tmp_path / "sharp") - 255 * results).max() <= 0.501
    assert psnr(np.hstack(read(tmp_path / "sharp.mp4")) / 255, np.hstack(results)) > 35
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("first_row", [0, 1])
def test_each_field_becomes_a_whole_frame_of_its_own_moment(tmp_path, first_row):
    truths = [pan(1)[0].copy() for _ in range(6)]
    for t, truth in enumerate(truths):
        truth[8:20, 6 + 4 * t : 14 + 4 * t] = 0.6
    fields = [np.dstack([frame[(first_row + t) % 2 :: 2]] * 3) for t, frame in enumerate(noisy(truths, 0.005))]
    source = write_fields(tmp_path / "a.mkv", fields, first_row)
    assert command(source, "-o", tmp_path / "out.mp4", "--window", 3) == 0
    results = list(Clip(tmp_path / "out.mp4"))
    assert [50 * result.metadata[0]["timing"].seconds for result in results] == list(range(6))
    images, doubled = np.array([result.samples(0)[..., 1] for result in results]), np.array(read(source))[..., 1] / 255
    errors, doubled_errors = np.abs(images - truths), np.abs(doubled - truths)
    for t, error in enumerate(errors):
        assert error[11:17, 7 + 4 * t : 13 + 4 * t].mean() < 0.03  # no comb where the square moves
    assert errors[1:-1, 26:].mean() < 0.6 * doubled_errors[1:-1, 26:].mean()  # both fields' rows where nothing does


@pytest.mark.parametrize(
    ("output", "name"), [("out.mp4",) * 2, ("out.mov",) * 2, ("out.mkv",) * 2, ("%d.png", "1.png")]
)
def test_only_its_own_files_are_replaced_without_being_asked(clip, tmp_path, capsys, output, name):
    arguments = clip, "--frames", "1:2", "-o", tmp_path / output
    (tmp_path / name).write_text("precious")
    assert command(*arguments) == 2
    assert "mirestore did not write it" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "precious"
    assert command(*arguments, "--overwrite") == command(*arguments) == 0
    assert len(read(tmp_path / name)) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "clip.mkv", "--overwrite"], "one of the inputs"),
        (["-o", "out.png"], "numbered pictures"),
        (["-o", "%d.gif"], "the suffix must be"),
        (["-o", "missing/out.mp4"], "no folder"),
        (["-o", "clip.mkv/%d.png"], "cannot write clip.mkv"),
        (["-o", "out.mp4", "--rate", "30"], "keeps its own timing"),
        (["-o", "out.mp4", "--window", "0"], "window must be"),
        (["clip.mkv", "-o", "out.mp4"], "among other files"),
    ],
)
def test_bad_commands_fail_before_the_work(clip, tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "fit", None)
    assert command("clip.mkv", *options) == 2
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [clip]
