"""The tracker and the segmenter, and their commands, on made-up pictures."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from liveforest.clients.cli.commands import app
from liveforest.errors import InvalidInput
from liveforest.vision import Segmenter, Tracker, classifier, tracker
from liveforest.vision.frames import open_film
from liveforest.vision.geodesics import geodesic_distances
from liveforest.vision.scribbles import read_strokes
from liveforest.vision.variation import Solution, solve


def texture(seed, size, grain):
    coarse = np.random.default_rng(seed).integers(255, size=(grain, grain, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def frame_with(box):
    frame = texture(1, (240, 160), 12)
    if box:
        frame.paste(texture(2, box[2:], 5), box[:2])
    return np.array(frame)


@pytest.fixture(params=["compiled", "torch", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request, monkeypatch):
    """ "torch" is what a GPU would run, on the CPU."""
    monkeypatch.setattr(classifier, "is_compiled", lambda device: request.param == "compiled")
    return "cuda" if request.param == "cuda" else "cpu"


def test_it_follows_reports_a_loss_and_finds_the_object_again(device):
    follower = Tracker(device=device)
    follower.init(frame_with((20, 30, 32, 32)), (20, 30, 32, 32))
    for t in range(1, 11):
        box = (20 + 4 * t, 30 + t, 32 + t // 2, 32 + t // 2)
        found, seen = follower.update(frame_with(box))
        assert found
        assert np.allclose(seen, box, atol=4)
    assert [follower.update(frame_with(None)) for _ in range(4)] == [(False, seen)] * 4
    elsewhere = (185, 110, 37, 37)
    found, seen = next(filter(lambda each: each[0], (follower.update(frame_with(elsewhere)) for _ in range(12))))
    assert np.allclose(seen, elsewhere, atol=5)


def test_the_published_preset_keeps_the_size(monkeypatch):
    monkeypatch.setitem(tracker.FORESTS["saffari"], "tests", "mixed")  # Narrower ones would need compiling.
    follower = Tracker("saffari")
    follower.init(frame_with((20, 30, 32, 40))[..., 0], (20, 30, 32, 40))
    boxes = [follower.update(frame_with((20 + 3 * t, 30, 32, 40))[..., 0])[1] for t in range(8)]
    assert np.allclose(boxes[-1], (41, 30, 32, 40), atol=(3, 3, 0, 0))


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    if result.exception:
        raise result.exception
    return result.stdout


def test_track_reads_a_folder_and_the_video_that_it_wrote(tmp_path):
    for t in range(12):
        Image.fromarray(frame_with((20 + 5 * t, 30, 32, 32))).save(tmp_path / f"frame{t}.png")
    rows = list(
        map(json.loads, run("track", tmp_path, "--box", "20,30,32,32", "--video", tmp_path / "a.mp4").splitlines())
    )
    assert rows[0] == {"frame": 1, "x": 20, "y": 30, "width": 32, "height": 32, "confidence": 1, "lost": False}
    assert np.allclose([row["x"] for row in rows], range(20, 80, 5), atol=2)
    assert len(run("track", tmp_path / "a.mp4", "--box", "20 30 32 32", "--csv").splitlines()) == 13
    (tmp_path / "b.mp4").write_bytes(b"no video")
    for path, box, words in [
        ("b.mp4", "1,1,9,9", "not a video"),
        ("a.mp4", "230,1,20,20", "240 by 160"),
        ("a.mp4", "1,2,3", "four numbers"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            run("track", tmp_path / path, "--box", box)


def scene():
    """Two discs of one colour, so that only strokes can tell them apart."""
    masks = [np.hypot(*(np.indices((90, 160)) - np.array([45, x])[:, None, None])) < 25 for x in (40, 120)]
    noise = np.random.default_rng(0).normal(0, 12, (90, 160, 3))
    return (np.where((masks[0] | masks[1])[..., None], [190, 130, 70], [70, 100, 150]) + noise).astype(np.uint8), *masks


def test_each_stroke_changes_the_mask_and_is_learnt_once(device):
    image, left, right = scene()
    cutter, strokes = Segmenter(image, device=device), np.zeros((3, 90, 160), int)
    strokes[0, 45, 30:50], strokes[0, 5, 10:150], strokes[0, 45, 110:130] = 1, 2, 1
    assert (cutter.update(strokes[0]) != left | right).mean() < 0.01
    forest, n_learnt = cutter._forest, cutter._forest._n_learnt
    strokes[1, 85, 10:150] = 2
    cutter.update(strokes[0] + strokes[1])
    assert (cutter._forest, forest._n_learnt) == (forest, n_learnt + 140)
    strokes[2, 43:48, 100:140] = 2  # over the earlier stroke
    assert (cutter.update(strokes[2]) != left).mean() < 0.01


def test_total_variation_keeps_what_outweighs_its_outline():
    cost, edges = torch.ones(30, 30), torch.ones(2, 30, 30)
    cost[2:5, 2:5] = cost[12:24, 12:24] = -1  # areas of 9 and 144, with outlines of 12 and 48
    edges[0, -1] = edges[1, :, -1] = 0
    u = solve(cost, edges, Solution((cost < 0).float(), edges * 0), 300).u
    assert (u.round().sum(), u[12:24, 12:24].round().sum()) == (144, 144)


def test_a_geodesic_goes_round_a_wall():
    seeds, lengths = torch.zeros(1, 9, 9, dtype=torch.bool), torch.ones(2, 9, 9)
    seeds[0, 0, 0], lengths[1, :8, 4] = True, 99
    assert geodesic_distances(seeds, lengths)[0, 0, 8] == 24


def scribbled(base, ours="lime", other="red", smooth=False):
    pen = ImageDraw.Draw(layer := Image.new("RGBA", (640, 360)))
    pen.line((120, 170, 200, 190), ours, 20)
    if other:
        pen.line((40, 20, 600, 30, 490, 200), other, 20)
    layer = layer.resize((160, 90), Image.Resampling.LANCZOS if smooth else Image.Resampling.NEAREST)
    return layer if base is None else Image.alpha_composite(base.convert("RGBA"), layer).convert("RGB")


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("paper", [None, "black", "white", "photo"])
def test_scribbles_are_found_on_any_paper(paper, smooth):
    photo = Image.fromarray(scene()[0])
    base = photo if paper == "photo" else paper and Image.new("RGB", photo.size, paper)
    strokes = read_strokes(scribbled(base, smooth=smooth), photo, None)
    assert (strokes[45, 40], strokes[6, 80], strokes[80, 80]) == (1, 2, 0)
    with pytest.raises(InvalidInput, match="only one colour"):
        read_strokes(scribbled(base, other=None, smooth=smooth), photo, None)


def test_numbered_scribbles_and_trimaps_are_read_or_refused():
    photo, strokes = Image.fromarray(scene()[0]), np.zeros((90, 160), np.uint8)
    strokes[40:50, 30:50], strokes[:9] = 1, 2
    for drawn in (strokes, strokes.astype(np.uint16), np.uint8([128, 255, 0])[strokes]):
        assert np.array_equal(read_strokes(Image.fromarray(drawn), photo, None), strokes)
    (indexed := Image.fromarray(strokes)).putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    for colour, words in ((None, "Say which"), ("blue", "Give one of those")):
        with pytest.raises(InvalidInput, match=words):
            read_strokes(indexed, photo, colour)
    assert np.array_equal(read_strokes(indexed, photo, "maroon"), strokes)


def test_frames_of_twelve_bits_keep_their_contrast_and_their_order_in_time(tmp_path):
    for left, name in enumerate(("1", "1.25", "1.5", "10")):
        Image.fromarray(np.roll(np.uint16([[4095, 0, 0, 0]]), left)).save(tmp_path / f"{name}.tif")
    assert np.array_equal([frame[0, :, 0] for frame in open_film(tmp_path).frames], 255 * np.eye(4))
    Image.new("L", (4, 1)).save(tmp_path / "10.png")
    with pytest.raises(InvalidInput, match="the same frame"):
        open_film(tmp_path)


def test_a_palette_image_is_segmented_with_one_kind_of_stroke_at_a_time():
    (image, left, _), strokes = scene(), np.zeros((2, 90, 160), int)
    strokes[0, 45, 30:50], strokes[1, 5, 10:150], strokes[1, 45, 110:130] = 1, 2, 2
    cutter = Segmenter(Image.fromarray(image).quantize(), device=torch.device("cpu"))
    for given, words in ((None, "not an array"), (strokes[0], "no background")):
        with pytest.raises(InvalidInput, match=words):
            cutter.update(given)
    assert (cutter.update(strokes[1]) != left).mean() < 0.02


def test_segment_writes_a_mask_or_names_the_cause(tmp_path):
    (image, left, _), photo, drawn, out = scene(), tmp_path / "a.png", tmp_path / "b.png", tmp_path / "c.png"
    Image.fromarray(image).save(photo)
    scribbled(None, "red", "blue").save(drawn)
    with pytest.raises(InvalidInput, match="#0000ff and #ff0000"):
        run("segment", photo, "--scribbles", drawn, "-o", out)
    run("segment", photo, "--scribbles", drawn, "-o", out, "--object", "red")
    assert (np.array(Image.open(out)) != 255 * left).mean() < 0.02
    scribbled(None).resize((80, 45)).save(drawn)
    with pytest.raises(InvalidInput, match="80 by 45, but the image is 160 by 90"):
        run("segment", photo, "--scribbles", drawn, "-o", out)
