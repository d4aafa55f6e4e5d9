"""Results go to a video with their source's timing, sound and colours, or to numbered pictures."""

import os
import signal
import subprocess
import sys
from fractions import Fraction

import cameras
import numpy as np
import pytest
from cameras import scene, write_pngs
from PIL import Image

from mirestore import InputError, RestorationWarning, read
from mirestore.io import Clip, write_video
from mirestore.io.video.timing import Timeline

av = pytest.importorskip("av")

BYTES = (255 * scene((32, 48))).astype(np.uint8)
FRAMES = [np.roll(BYTES, n, axis=1) for n in range(6)]
UNEVEN = [0, 40, 70, 200, 210, 400]  # milliseconds; the last frame lasts 100
SAMPLE_RATE, CLICK = 48_000, 0.25
PLACE = "+48.8577+002.2950/"


def copied(source, target, **options):
    """Write the frames of a clip as if they were its results."""
    clip = source if isinstance(source, Clip) else Clip(source)
    write_video(target, (frame.samples(0) for frame in clip), like=clip, **options)
    return target


def recording(path, sound="aac", start=0):
    """Half a second of uneven frames from `start` milliseconds on, with a click, a title and a place."""
    with av.open(str(path), "w") as container:
        container.metadata.update(title="Tower", location=PLACE)
        video = container.add_stream("libx264", 25, {"bf": "0"}, height=32, width=48, time_base=Fraction(1, 1000))
        audio = container.add_stream(sound, SAMPLE_RATE, layout="mono")
        packets = []
        for frame, time in zip(FRAMES, UNEVEN, strict=True):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture.pts, picture.time_base = start + time, Fraction(1, 1000)
            packets += video.encode(picture)
        for packet, length in zip(packets + video.encode(), np.diff([*UNEVEN, 500]), strict=True):
            packet.duration = int(length)
            container.mux(packet)
        click = 0.8 * np.exp(-(((np.arange(SAMPLE_RATE // 2) - CLICK * SAMPLE_RATE) / 10) ** 2), dtype=np.float32)
        samples = av.AudioFrame.from_ndarray(click[None], "flt", "mono")
        samples.pts, samples.sample_rate = start * SAMPLE_RATE // 1000, SAMPLE_RATE
        samples.time_base = Fraction(1, SAMPLE_RATE)
        container.mux(audio.encode(samples) + audio.encode())
    return path


def times(path):
    """When each frame appears and when the last ends, in seconds from the first."""
    with av.open(str(path)) as container:
        pictures = list(container.decode(video=0))
    end = pictures[-1].time + float(pictures[-1].duration * pictures[-1].time_base)
    return np.array([*(picture.time for picture in pictures), end]) - pictures[0].time


def click_time(path):
    """In seconds from the first frame."""
    with av.open(str(path)) as container:
        decoded = list(container.decode())
    loudest = max((each for each in decoded if isinstance(each, av.AudioFrame)), key=lambda f: f.to_ndarray().max())
    first = min(each.time for each in decoded if isinstance(each, av.VideoFrame))
    return loudest.time + loudest.to_ndarray().argmax() / loudest.sample_rate - first


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
@pytest.mark.parametrize(
    ("name", "sound", "start"), [("a.mp4", "aac", 0), ("a.mov", "pcm_u8", 0), ("a.mkv", "flac", 900)]
)
def test_uneven_times_and_the_sound_carry_over(tmp_path, name, sound, start, suffix):
    result = copied(recording(tmp_path / name, sound, start), tmp_path / f"out{suffix}")
    np.testing.assert_allclose(times(result), np.array([*UNEVEN, 500]) / 1000, atol=1e-6)
    assert click_time(result) == pytest.approx(CLICK, abs=0.002)
    assert np.abs(np.array(read(result), float) - read(tmp_path / name)).mean() < 3


def test_sound_that_the_container_takes_is_not_compressed_again(tmp_path):
    def sound(path):
        with av.open(str(path)) as container:
            return [bytes(packet) for packet in container.demux(audio=0)]

    assert sound(copied(recording(tmp_path / "a.mp4"), tmp_path / "out.mov")) == sound(tmp_path / "a.mp4")


@pytest.mark.parametrize("sound", ["aac", "pcm_u8"])
def test_a_part_of_a_clip_has_its_own_part_of_the_sound(tmp_path, sound):
    result = copied(Clip(recording(tmp_path / "a.mov", sound), frames=slice(3, 5)), tmp_path / "out.mp4")
    np.testing.assert_allclose(times(result), [0, 0.01, 0.2], atol=1e-6)
    assert click_time(result) == pytest.approx(CLICK - 0.2, abs=0.002)
    with av.open(str(result)) as container:
        assert container.duration / av.time_base == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize(
    ("stamps", "placed"),
    [([None, None, 50, None], [0, 10, 50, 60]), ([90, 100, 0, 10], [90, 100, 110, 120]), ([0, 0, 20], [0, 1, 20])],
    ids=["missing", "restarting", "repeated"],
)
def test_times_always_rise(stamps, placed):
    timeline = Timeline()
    assert [timeline.place(stamp, 10) for stamp in stamps] == placed


def test_reordered_frames_of_an_avi_come_evenly(tmp_path):
    options = {"x264-params": "bframes=2:b-adapt=0:scenecut=0"}
    source = cameras.write_video(tmp_path / "a.avi", FRAMES, "libx264", "yuv420p", options=options)
    np.testing.assert_allclose(times(copied(source, tmp_path / "out.mp4")), np.arange(7) / 25)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
@pytest.mark.parametrize("keep", [False, True])
def test_the_place_carries_over_only_if_asked(tmp_path, keep, suffix):
    result = copied(recording(tmp_path / "a.mov"), tmp_path / f"out{suffix}", keep_location=keep)
    with av.open(str(result)) as container:
        tags = {name.lower(): value for name, value in container.metadata.items()}
    assert tags["title"] == "Tower"
    assert {value for name, value in tags.items() if "location" in name} == ({PLACE} if keep else set())


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_turned_clip_of_wide_pixels_is_shown_as_its_source_was(tmp_path, suffix):
    turn = [0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30]
    source = cameras.write_video(
        tmp_path / "a.mp4", FRAMES, "libx264", "yuv420p", matrix=turn, sample_aspect_ratio=Fraction(4, 3)
    )
    with av.open(str(copied(source, tmp_path / f"out{suffix}"))) as container:
        picture = next(container.decode(video=0))
        assert (picture.rotation, container.streams.video[0].sample_aspect_ratio) == (0, Fraction(3, 4))
    assert np.abs(picture.to_ndarray(format="rgb24") - np.rot90(BYTES, -1).astype(float)).mean() < 5


@pytest.mark.parametrize("size", [(32, 48), (33, 47)])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (200, 40, 40), (40, 200, 40), 90])
def test_colours_and_odd_sizes_are_kept(tmp_path, colour, size):
    frame = np.full((*size, *np.shape(colour)), colour, np.uint8)
    write_video(tmp_path / "a.mp4", [frame, frame], rate=30000 / 1001)
    np.testing.assert_allclose(read(tmp_path / "a.mp4")[1], np.broadcast_to(np.atleast_3d(frame), (*size, 3)), atol=2)
    np.testing.assert_allclose(times(tmp_path / "a.mp4"), np.arange(3) * 1001 / 30000)


def hdr_clip(path, transfer, lamps):
    """Grey, a colour and a lamp side by side, with these signals for the lamp."""
    signals = [np.repeat([[0.7, 0.7, 0.7], [0.55, 0.5, 0.45], [lamp] * 3], 16, axis=0) for lamp in lamps]
    frames = [np.broadcast_to(np.rint(65535 * each), (32, 48, 3)).astype(np.uint16) for each in signals]
    return cameras.write_video(path, frames, pixel_format="gbrp16le", color_trc=transfer, color_primaries=9), frames


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_stays_hdr(tmp_path, transfer):
    source, frames = hdr_clip(tmp_path / "a.mkv", transfer, [0.95])
    with av.open(str(copied(source, tmp_path / "out.mp4"))) as container:
        picture = next(container.decode(video=0))
        assert container.streams.video[0].codec_context.codec_tag == "hvc1"
    assert (picture.color_trc, picture.color_primaries, picture.colorspace) == (transfer, 9, 9)
    assert picture.format.name == "yuv420p10le"
    np.testing.assert_allclose(picture.to_ndarray(format="rgb48le")[16, 8::16], frames[0][16, 8::16], atol=400)


def test_a_passing_lamp_does_not_change_the_tones_of_numbered_pictures(tmp_path):
    pictures = read(copied(hdr_clip(tmp_path / "a.mkv", 18, [0.5, 1])[0], tmp_path / "hdr"))
    assert pictures[0][0, 0, 0] == pictures[1][0, 0, 0] < pictures[1][0, -1, 0]
    np.save(tmp_path / "counts.npy", [np.tile([300.0, lamp], (16, 8)) for lamp in (400, 1200)])
    pictures = read(copied(tmp_path / "counts.npy", tmp_path / "counts"))
    assert pictures[0][0, 0] == pictures[1][0, 0] == 16384


def test_pictures_bear_their_frames_numbers_and_counts(tmp_path):
    clip = Clip(cameras.write_video(tmp_path / "a.mkv", FRAMES), frames=slice(1, 6, 2))
    copied(clip, tmp_path / "new" / "100%" / "f%03d.tif", depth=8)
    assert sorted(path.name for path in (tmp_path / "new" / "100%").iterdir()) == ["f001.tif", "f003.tif", "f005.tif"]
    assert np.array_equal(read(tmp_path / "new" / "100%"), FRAMES[1::2])


@pytest.mark.parametrize("name", ["out.mp4", "new/%d.png"])
@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (FRAMES[:5], "6 frames, but there are fewer"),
        (FRAMES * 2, "6 frames, but there are more"),
        ([*FRAMES[:5], BYTES[:20]], r"frame 5 has size \(20, 48\)"),
        ([BYTES / 255, np.where(BYTES > 128, np.nan, 0)], "frame 1 has NaN"),
    ],
)
def test_a_failure_on_the_way_leaves_nothing(tmp_path, name, images, cause):
    source = recording(tmp_path / "a.mp4")
    with pytest.raises(InputError, match=cause):
        write_video(tmp_path / name, iter(images), like=source)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["out.mp4", "new/%d.png"])
def test_sigterm_leaves_nothing(tmp_path, name):
    code = (
        "import signal, sys, numpy; from mirestore.io import write_video\n"
        "images = (signal.raise_signal(signal.SIGTERM) if n > 2 else numpy.zeros((16, 16)) for n in range(9))\n"
        "write_video(sys.argv[1], images)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / name], check=False).returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"sharp.000000\.png: PNG cannot hold 5 bands"):
        write_video(tmp_path / "sharp", [np.zeros((16, 16, 5))])
    with pytest.raises(InputError, match="cannot hold 5 bands"):
        write_video(tmp_path / "a.mp4", [np.zeros((16, 16, 5))])
    wide = read(cameras.write_video(tmp_path / "p3.mkv", [BYTES], color_primaries=12)).metadata[0]["icc_profile"]
    Image.fromarray(BYTES).save(tmp_path / "p3.png", icc_profile=wide)
    with pytest.raises(InputError, match="colour profile"):
        copied(tmp_path / "p3.png", tmp_path / "a.mp4")
    assert read(copied(tmp_path / "p3.mkv", tmp_path / "a.mp4")).metadata[0]["icc_profile"] == wide


def test_no_picture_replaces_an_input(tmp_path):
    write_pngs(tmp_path / "in")
    with pytest.raises(InputError, match="one of the inputs"):
        copied(Clip(tmp_path / "in", frames=slice(1, 3)), tmp_path / "in" / "%d.png")


def test_narrow_deep_clips_are_written(tmp_path):
    sizes = (48, 48), (17, 33), (47, 47), (200, 32), (10, 12)
    for index, size in enumerate(sizes):
        frames = np.random.default_rng(0).integers(0, 65536, (12, *size, 3), np.uint16)
        cameras.write_video(tmp_path / f"{index}.mkv", list(frames), pixel_format="gbrp16le")
    code = (
        "import sys; from mirestore.io import Clip, write_video\n"
        "for path in sys.argv[1:]: write_video(path + '.mp4', (each.samples(0) for each in Clip(path)), like=path)"
    )
    # In a process of its own, where glibc ends it at the first write past a buffer.
    checking = os.environ | {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
    subprocess.run([sys.executable, "-c", code, *sorted(tmp_path.iterdir())], env=checking, check=True)
    assert tuple(read(tmp_path / f"{index}.mkv.mp4").size for index in range(len(sizes))) == sizes


def test_pictures_that_an_earlier_run_left_are_named_and_stay(tmp_path):
    write_video(tmp_path / "f%02d.png", FRAMES)
    write_video(tmp_path / "g%02d.png", FRAMES[:2])
    with pytest.warns(RestorationWarning, match=r"2 files, f04\.png to f05\.png"):
        write_video(tmp_path / "f%02d.png", FRAMES[:4])
    assert len(list(tmp_path.iterdir())) == 8


@pytest.mark.parametrize("name", ["%06d.png", "sharp.mp4", "sharp.mkv"])
def test_results_beside_their_frames_are_not_read_as_frames(tmp_path, name):
    copied(folder := write_pngs(tmp_path / "in"), folder / name)
    with pytest.warns(RestorationWarning, match="is an earlier result"):
        assert [facts["path"].name for facts in read(folder).metadata] == ["0.png", "1.png", "2.png"]


def test_a_tag_that_is_not_utf8_does_not_stop_a_clip(tmp_path):
    source = recording(tmp_path / "a.mov")
    source.write_bytes(source.read_bytes().replace(b"Tower", b"Tow\xe9r"))
    with av.open(str(copied(source, tmp_path / "out.mp4"))) as container:
        assert container.metadata["title"] == "Tow?r"
