"""Inspection through the service and the command, with the real backbone at a low resolution."""

import base64
import json
import random

import numpy as np
import pytest
from parts import file_bytes
from PIL import Image, ImageDraw

from liveforest.clients import Client, ExportedModel
from liveforest.clients.cli.demo_parts import washer
from liveforest.data.images.poses import are_near_things, come_turned, pose_of, turned
from liveforest.errors import Conflict, InvalidInput
from liveforest.service.label_studio.config import Config
from liveforest.settings import DEFAULT_BACKBONE

BOX = [0.12, 0.45, 0.22, 0.55]


def part(seed, box=None):
    image = washer("good", random.Random(seed))
    if box:
        ImageDraw.Draw(image).ellipse([448 * edge for edge in box], "red")
    return file_bytes(image)


def nail(degrees, is_marked=False):
    image = Image.new("RGB", (240, 200), "white")
    pen = ImageDraw.Draw(image)
    pen.polygon([(45, 82), (45, 118), (200, 100)], "grey")
    if is_marked:
        pen.ellipse((60, 92, 76, 108), "red")
    return image.rotate(degrees, Image.Resampling.BICUBIC, fillcolor="white")


def holds(box, x, y):
    return box[0] < x < box[2] and box[1] < y < box[3]


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def create(client, name, **settings):
    client.create(name, task="inspection", backbone=DEFAULT_BACKBONE, **{"resolution": 168, **settings})


def test_a_day_on_a_line(client, http, url, tmp_path):
    create(client, "line")
    assert client.predict("line", image=part(0))["score"] is None
    client.push("line", [{"id": f"g{i}", "image": part(i), "label": "Good"} for i in range(5)], wait=True)
    found = client.predict("line", image=part(9, BOX), id="x", map=True, reasons=True)
    assert (found["label"], found["nearest_good"][0]) == ("defect", "g")
    assert holds(found["regions"][0]["box"], 0.17, 0.5)
    assert holds(BOX, *(np.array(np.unravel_index(np.argmax(found["map"]), (32, 32))[::-1]) + 0.5) / 32)
    assert http.get("/line/maps/x", params={"waiting": True}).json()["label"] == "defect"
    assert [each["id"] for each in client.review("line")] == ["x"]

    client.label("line", "x", "paint")
    client.label("line", "x", "paint", regions=[BOX])
    assert client.sample("line", "x")["regions"] == [BOX]
    assert client.status("line")["samples_learned"] == 6
    assert client.quality("line")["confusion"]["paint"] == {"paint": 1}
    served = client.predict("line", image=part(10, BOX), map=True)
    assert served["label"] == "paint"

    client.export_model("line", tmp_path / "line")
    assert ExportedModel(tmp_path / "line").predict(image=part(10, BOX), map=True) == served
    client.import_model("twin", tmp_path / "line")
    assert client.predict("twin", image=part(10, BOX), map=True) == served
    image = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [base64.b64encode(part(10, BOX)).decode()]}
    outputs = http.post(f"{url}/v2/models/line/infer", json={"inputs": [image]}).json()["outputs"]
    assert [each["data"] for each in outputs] == [["paint"], [served["score"]], served["regions"][0]["box"]]

    client.label("line", "x", "good")
    assert client.predict("line", image=part(9, BOX))["label"] == "good"
    assert client.suspects("line")[0]["id"] == "x"
    assert client.erase("line", ["x"])["erased"]
    assert client.predict("line", image=part(9, BOX))["score"] == pytest.approx(found["score"], rel=0.01)
    client.create("line", abstain={"max_error": 0.05})
    assert client.predict("line", image=part(11))["abstained"]


def test_what_does_not_fit_is_refused_by_name(client):
    create(client, "strict")
    client.push("strict", [part(0)], ["good"], wait=True)
    for words, call in {
        "image alone": lambda: client.push("strict", {"image": part(1), "text": "a note", "label": "good"}),
        "regions is": lambda: client.push("strict", {"image": part(1), "label": "x", "regions": [[10, 10, 40, 40]]}),
        "regions is for": lambda: client.push("plain", {"features": [1], "label": "x", "regions": [BOX]}),
        "tuning does not apply": lambda: client.tune("strict"),
        "cannot be renamed": lambda: client.rename_class("strict", "good", "ok"),
        "takes images": lambda: client.create("texts", task="inspection", input="text"),
        "false_alarms does not apply": lambda: client.create("other", false_alarms=0.1),
    }.items():
        with pytest.raises(InvalidInput, match=words):
            call()
    with pytest.raises(Conflict, match="resolution"):
        client.create("strict", resolution=448)


def test_tiles_say_where_and_an_ignored_region_raises_no_alarm(client):
    client.create("tiled", task="inspection", resolution=476, ignore=[[0, 0, 0.5, 1]])
    client.push("tiled", [part(0), part(1)], ["good"] * 2, wait=True)
    ignored, seen = client.predict_many("tiled", [part(0, BOX), part(0, [0.7, 0.6, 0.8, 0.7])])
    assert (ignored["label"], holds(seen["regions"][0]["box"], 0.75, 0.65)) == ("good", True)


def test_a_turned_part_lies_like_the_others_and_its_places_lead_back():
    assert come_turned([pose_of(nail(degrees)) for degrees in (0, 50, 200)])
    assert not come_turned([pose_of(nail(degrees)) for degrees in (0, 3, -2)])
    assert not come_turned([pose_of(washer("good", random.Random(seed))) for seed in range(3)])
    straight, (pixels, _) = turned(nail(0), 120, np.zeros((1, 2)))[0], turned(nail(140, True), 120, np.zeros((1, 2)))
    assert np.mean(abs(straight[..., 0] - pixels[..., 0].astype(int)) > 40) < 0.01
    red = [
        np.argwhere((x[..., 0] > 200) & (x[..., 1] < 80)).mean(axis=0)[::-1] + 0.5
        for x in (pixels, np.array(nail(140, True)))
    ]
    assert turned(nail(140, True), 120, red[0][None] / 120)[1][0] == pytest.approx(red[1] / (240, 200), abs=0.01)


def test_dust_beside_a_turned_part_is_not_looked_at():
    image = nail(0)
    image.paste("black", (20, 10, 22, 12))
    assert are_near_things(image, np.array([[0.5, 0.5], [21 / 240, 11 / 200]])).tolist() == [True, False]


def test_the_command_reads_the_layout_of_mvtec_with_its_masks(client, command, tmp_path):
    files = {f"train/good/{i}.png": nail(70 * i) for i in range(5)}
    files |= {"test/good/0.png": nail(70), "test/spot/0.png": nail(0, True)}
    files["ground_truth/spot/0_mask.png"] = Image.new("L", (240, 200))
    files["ground_truth/spot/0_mask.png"].paste(255, (60, 90, 78, 110))
    for name, image in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / name)
    command("create", "nails", "--task", "inspection", "--resolution", 168, "--backbone", DEFAULT_BACKBONE)
    assert "5 samples of 1 classes" in command("push", "nails", tmp_path, "--wait")
    command("evaluate", "nails", tmp_path, "--report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert [report[name] for name in ("auroc", "caught", "false_alarms", "located")] == [1, 1, 0, 1]
    command("push", "nails", tmp_path / "test", "--wait")
    assert client.samples("nails", label="spot")[0]["regions"] == [[0.25, 0.45, 0.325, 0.55]]


def test_label_studio_gives_and_gets_boxes():
    config = Config(
        '<View><Image name="i" value="$image"/>'
        '<RectangleLabels name="r" toName="i"><Label value="crack"/><Label value="rust"/></RectangleLabels></View>'
    )
    prediction = {"label": "rust", "probabilities": {"rust": 0.9}, "regions": [{"box": [0.25, 0.5, 0.75, 1]}]}
    annotation = config.pre_annotation(prediction)
    assert (config.task, config.label(annotation), config.label({"result": []})) == ("inspection", "rust", "good")
    assert config.regions(annotation) == [[0.25, 0.5, 0.75, 1]]
