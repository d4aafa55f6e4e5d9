"""Clips as phones and recorders write them, and the choice of their sharpest frames."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from cameras import scene, write_fields, write_video
from scipy import ndimage

from mirestore import InputError, read, write
from mirestore.io import Clip, choosing, load
from mirestore.io.clip import one_by_one

av = pytest.importorskip("av")

BYTES = (255 * scene((32, 48))).astype(np.uint8)
LOSSLESS = {"codec": "libx264rgb", "pixel_format": "rgb24", "options": {"qp": "0"}}


def test_video_keeps_its_depth_and_a_long_one_asks_for_frames(tmp_path, monkeypatch):
    frames = [np.roll(BYTES, n, axis=1) for n in range(choosing.MAX_FRAMES + 1)]
    path = write_video(tmp_path / "long.mkv", frames)
    assert np.array_equal(read(path, frames=slice(10, 14)), frames[10:14])
    assert len(read(path)) == 257  # small frames may be many
    monkeypatch.setattr(choosing, "LONG_BURST_SAMPLES", BYTES.size)
    with pytest.raises(InputError, match=r"long\.mkv has 257 frames.*--frames"):
        read(path)
    deep = [(65000 * scene((32, 48))[..., 0]).astype(np.uint16) + n for n in range(6)]
    assert np.array_equal(read(write_video(tmp_path / "deep.mkv", deep, pixel_format="gray16le")), deep)


def test_a_phone_video_is_in_its_own_colours(tmp_path):
    burst = read(write_video(tmp_path / "a.mp4", [BYTES] * 9, "libx264", "yuv420p"))
    assert len(burst) == 9
    assert np.abs(burst[8] - BYTES.astype(float)).mean() < 4


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_a_clip_is_turned_and_mirrored_as_its_matrix_says(tmp_path, transposed, signs):
    turn = np.diag(signs)[:: -1 if transposed else 1]
    (a, b), (c, d) = (turn << 16).tolist()
    burst = read(write_video(tmp_path / "a.mp4", [BYTES], matrix=[a, b, 0, c, d, 0, 0, 0, 1 << 30], **LOSSLESS))
    # ISO 14496-12 shows the point (x, y) at (x, y) times the matrix.
    shown = np.moveaxis(np.indices((32, 48))[::-1], 0, 2) @ turn
    shown -= shown.min(axis=(0, 1))
    assert np.array_equal(burst[0][shown[..., 1], shown[..., 0]], BYTES)
    assert burst.metadata[0].get("readout", 0) == transposed


@pytest.mark.parametrize("first_row", [0, 1])
def test_fields_are_frames_of_their_own_moment_and_colour(tmp_path, first_row):
    moments = np.array([(200, 40, 40), (40, 200, 40), (40, 40, 200), (120, 120, 120)], np.uint8)
    write_fields(tmp_path / "a.mkv", [np.tile(colour, (16, 48, 1)) for colour in moments], first_row)
    burst = read(tmp_path / "a.mkv")
    np.testing.assert_allclose(np.array(burst), np.broadcast_to(moments[:, None, None], (4, 32, 48, 3)), atol=4)
    for index, valid in enumerate(burst.valid):
        assert np.array_equal(valid[:, 0], np.arange(32) % 2 == (first_row + index) % 2)
    assert np.array_equal(read(tmp_path / "a.mkv", frames=slice(1, 3)), burst[1:3])


@pytest.mark.parametrize(("aspect", "size"), [(Fraction(4, 3), (64, 128)), (Fraction(8, 9), (72, 96))])
def test_a_result_has_square_pixels(tmp_path, aspect, size):
    burst = read(write_video(tmp_path / "a.mp4", [BYTES], sample_aspect_ratio=aspect, **LOSSLESS))
    assert np.array_equal(burst[0], BYTES)
    write(tmp_path / "a.png", burst.samples(0).repeat(2, 0).repeat(2, 1), like=burst)
    assert read(tmp_path / "a.png").size == size


@pytest.mark.parametrize("groups", ["bframes=0", "bframes=2:b-adapt=0:open-gop=1"])
def test_a_clip_that_starts_between_key_frames_gives_the_frames_that_are_whole(tmp_path, groups):
    frames, options = [np.roll(BYTES, n, 1) for n in range(40)], {"x264-params": f"keyint=8:scenecut=0:{groups}"}
    whole = write_video(tmp_path / "whole.mts", frames, "libx264", "yuv420p", options=options)
    with av.open(str(whole)) as source, av.open(str(tmp_path / "cut.mts"), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[2:-1]:
            packet.stream = stream
            cut.mux(packet)
    assert np.array_equal(read(tmp_path / "cut.mts"), read(whole)[8:])


@pytest.mark.parametrize(
    ("transfer", "signals"), [(16, [0.38, 0.5806, 0.7518]), (18, [0.378, 0.75, 1])], ids=["PQ", "HLG"]
)
def test_hdr_video_reads_as_srgb_with_its_highlights(tmp_path, transfer, signals):
    # ITU-R BT.2408's grey card of 26 cd/m², its diffuse white of 203, and 1000.
    frame = np.broadcast_to(np.repeat(np.rint(65535 * np.array(signals)), 16)[:, None], (32, 48, 3)).astype(np.uint16)
    stated = {"color_trc": transfer, "color_primaries": 9}
    burst = read(write_video(tmp_path / "a.mkv", [frame], pixel_format="gbrp16le", **stated))
    assert burst.encoding == "srgb"
    np.testing.assert_allclose(burst.samples(0)[0, ::16], [[0.393] * 3, [1] * 3, [1.995] * 3], atol=0.005)
    write(tmp_path / "a.png", burst.samples(0), like=burst)
    grey, white, lamp = read(tmp_path / "a.png").samples(0)[0, ::16, 1]
    assert (grey, lamp) == pytest.approx((0.393, 1), abs=0.005)
    assert 0.9 < white < 0.97


def test_the_sharpest_frames_of_a_long_clip_are_found_in_little_memory(tmp_path):
    random, detail = np.random.default_rng(0), ndimage.gaussian_filter(np.random.default_rng(1).random((96, 96)), 1)
    sharp = [3, 150, 151, 298]
    frames = [
        random.uniform(0.7, 1) * ndimage.gaussian_filter(detail, 0.3 if index in sharp else 1.5) * 60000
        + random.uniform(0, 1000, detail.shape)
        for index in range(300)
    ]
    frames[7] = random.uniform(0, 1000, detail.shape)  # a cloud
    frames = np.array(frames, np.uint16)
    path = write_video(tmp_path / "a.mkv", frames, pixel_format="gray16le")
    masks = [np.arange(96 * 96).reshape(96, 96) != index for index in range(300)]
    tracemalloc.start()
    burst = read(path, frames="best:4", valid=masks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(burst, frames[sharp])
    assert [np.argmin(valid) for valid in burst.valid] == sharp
    assert peak < frames.nbytes / 4


def raw_clip(path, picture, codec, **stated):
    with av.open(str(path), "w") as container:
        size = {"width": picture.width, "height": picture.height}
        stream = container.add_stream(codec, 25, pix_fmt=picture.format.name, **size)
        for name, value in stated.items():
            setattr(stream.codec_context, name, value)
        container.mux(stream.encode(picture) + stream.encode())
    return path


@pytest.mark.parametrize(
    ("size", "stated", "weights"),
    [
        ((720, 1280), {}, (0.2126, 0.0722)),
        ((1280, 720), {}, (0.2126, 0.0722)),
        ((576, 720), {}, (0.299, 0.114)),
        ((720, 1280), {"colorspace": 6}, (0.299, 0.114)),
    ],
)
def test_a_clip_that_states_no_matrix_has_that_of_its_size(tmp_path, size, stated, weights):
    (red, green, blue), (of_red, of_blue) = (200, 60, 30), weights
    luma = of_red * red + (1 - of_red - of_blue) * green + of_blue * blue
    codes = [16, 128, 128] + np.array(
        [219 * luma, 112 * (blue - luma) / (1 - of_blue), 112 * (red - luma) / (1 - of_red)]
    ) / 255
    picture = av.VideoFrame.from_ndarray(np.tile(np.rint(codes).astype(np.uint8)[:, None, None], (1, *size)), "yuv444p")
    picture.colorspace = stated.get("colorspace", 2)
    path = raw_clip(tmp_path / "a.mkv", picture, "ffv1", **stated)
    np.testing.assert_allclose(read(path)[0][9, 9], (red, green, blue), atol=2)


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0, 1)], ids=["grey", "colour"])
def test_a_palette_of_greys_gives_one_channel(tmp_path, tint):
    palette = np.column_stack([np.full(256, 255), np.outer(range(256), tint)]).astype(np.uint8)
    picture = av.VideoFrame.from_ndarray((BYTES[..., 0].copy(), palette), "pal8")
    frame = read(raw_clip(tmp_path / "a.avi", picture, "png"))[0]
    assert np.array_equal(frame, BYTES[..., 0] if all(tint) else BYTES[..., :1] * tint)


def test_a_blank_frame_of_a_clip_is_masked_and_named(tmp_path):
    np.save(tmp_path / "a.npy", np.array([0.5, np.nan, 0.5])[:, None, None] * np.ones((16, 16)))
    for frames in Clip(tmp_path / "a.npy"), one_by_one(np.load(tmp_path / "a.npy")):
        _, blank, last = frames
        assert (blank.valid[0].any(), last.valid[0]) == (False, None)
        with pytest.raises(InputError, match="every pixel of frame 1 "):
            load(blank)
