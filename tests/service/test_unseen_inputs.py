"""Dates, other scripts, footers and deep images, with no option, through the service and an exported model."""

import datetime
import io

import numpy as np
import pytest
from parts import file_bytes, tickets
from PIL import Image
from processes import wait_until

from liveforest.clients import Client, ExportedModel
from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.encoders.samples import Encoder
from liveforest.settings import DEFAULT_TEXT_BACKBONE
from liveforest.spec import ModelSpec

SMALL = {"forest": {"n_trees": 10}, "tuning": {"auto": False}}
FOOTER = (
    "\n\nThe Harbour Office. This mail is for its addressee alone. We are closed on Sundays and on public holidays."
)
TAUGHT = {
    "thai late": ["พัสดุยังมาไม่ถึง", "ขอเลขพัสดุหน่อย"],
    "thai password": ["ลืมรหัสผ่านค่ะ", "แก้รหัสผ่านไม่สำเร็จ"],
    "chinese late": ["我的包裹还没有到", "包裹送错地址了"],
    "chinese password": ["我忘记密码了", "修改密码没有成功"],
    "happy": ["It came 👍", "Well 😊"],
    "angry": ["It came 👎", "Well 😡"],
}
ASKED = ["พัสดุล่าช้า", "รหัสผ่านผิด", "包裹晚了", "密码错误", "Arrived 👍🏽", "Arrived 👎"]


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def labels(replies):
    return [each["label"] for each in replies]


def rebuilt(client, name):
    wait_until(lambda: (status := client.status(name))["generation"] and status["tuning_state"] == "idle")


def test_office_hours_are_learnt_in_each_offices_own_zone(client, tmp_path):
    def sample(hours):
        zone = datetime.timezone(datetime.timedelta(hours=[-8, 1, 9][hours % 3]))
        time = datetime.datetime(2025, 1, 6, tzinfo=zone) + datetime.timedelta(hours=hours)
        return {"features": {"at": time}, "label": "open" if time.weekday() < 5 and 9 <= time.hour < 17 else "shut"}

    client.create("hours", **SMALL)
    client.push("hours", list(map(sample, range(500))), wait=True)
    asked = [sample(hours) for hours in range(504, 672)]
    served = client.predict_many("hours", [{"features": each["features"]} for each in asked])
    assert np.mean(np.equal(labels(served), labels(asked))) > 0.95
    assert list(client.predict("hours", asked[10]["features"], reasons=True)["reasons"]["features"]) == ["at"]
    client.export_model("hours", tmp_path / "file")
    client.import_model("hours-again", tmp_path / "file")
    for offline in (ExportedModel(tmp_path / "file").predict, lambda row: client.predict("hours-again", row)):
        assert offline(asked[10]["features"])["probabilities"] == pytest.approx(served[10]["probabilities"])


def test_scripts_and_emoji_are_learnt_after_english(client):
    client.create("scripts", **SMALL)
    client.push("scripts", tickets(12), wait=True)
    client.push("scripts", [{"text": text, "label": label} for label in TAUGHT for text in TAUGHT[label]], wait=True)
    assert labels(client.predict_many("scripts", [*ASKED, "refund me"])) == [*TAUGHT, "billing"]


def test_english_keeps_its_vector_and_tuning_sees_what_is_served():
    encoder = Encoder(ModelSpec(input="text", text_backbone=DEFAULT_TEXT_BACKBONE), None, "cpu")
    encoder, texts = encoder.lone, ["A café at 20 °C for €5", *ASKED]
    new, old = (encoder.embed(Preprocessing(is_on=is_on), texts) for is_on in (True, False))
    assert (new == old).all(axis=1).tolist() == [True] + [False] * len(ASKED)
    tuned = encoder.tunable(encoder.serving, Preprocessing(), texts, False).vectors(
        np.arange(len(texts)), training=False
    )
    np.testing.assert_allclose(tuned.numpy(), new, atol=2e-3)


def test_a_footer_that_shows_later_leaves_the_remembered_samples_too(client):
    samples = sorted(tickets(12), key=lambda sample: sample["label"])
    for name, footer in (("signed", FOOTER), ("bare", "")):
        client.create(name, **SMALL)
        for some in (samples[:4], samples[4:]):
            client.push(name, [each | {"text": each["text"] + footer} for each in some], wait=True)
    rebuilt(client, "signed")
    client.rebuild("bare", wait=True)
    signed, bare = client.predict("signed", text=f"refund me{FOOTER}"), client.predict("bare", text="refund me")
    assert signed["probabilities"] == pytest.approx(bare["probabilities"], abs=1e-3)


def thermal(label, seed, level, step):
    values = np.random.default_rng(seed).normal(level, step, (64, 64))
    at = 10 + 5 * seed
    values[(slice(at, at + 14),) * 2 if label == "spot" else (at, slice(5, 60))] += 15 * step
    image = file_bytes(Image.fromarray(values.astype(np.uint16 if step >= 1 else np.float32)), "TIFF")
    return {"id": f"{label}{seed}-{level}", "image": image, "label": label}


@pytest.mark.parametrize(("level", "step"), [(29000, 4), (295, 0.05)], ids=["16 bits", "kelvin"])
def test_deep_images_are_learnt_and_shown_through_a_window_that_follows_them(client, http, level, step):
    def shown(id):
        return np.asarray(Image.open(io.BytesIO(http.get(f"{name}/images/{id}").content)).convert("L"), float)

    client.create(name := f"thermal{level}", **SMALL)
    samples = [thermal(label, seed, level, step) for seed in range(4) for label in ("spot", "scratch")]
    client.push(name, samples[:4], wait=True)
    assert labels(client.predict_many(name, [{"image": each["image"]} for each in samples])) == labels(samples)
    assert np.ptp(before := shown(samples[0]["id"])) > 200

    client.push(name, warmer := thermal("spot", 0, level + 30 * step, step), wait=True)
    rebuilt(client, name)
    assert np.ptp(shown(samples[0]["id"])) < np.ptp(before) / 2
    assert np.ptp(shown(warmer["id"])) > 80
    assert labels(client.predict_many(name, [{"image": each["image"]} for each in samples])) == labels(samples)


def test_a_table_that_gains_texts_with_a_footer_is_rebuilt_whole(client):
    client.create("grown", **SMALL)
    client.push("grown", [{"features": {"n": i}, "label": "billing"} for i in range(3)], wait=True)
    client.push(
        "grown", [each | {"text": each["text"] + FOOTER, "features": {"n": 1}} for each in tickets(6)], wait=True
    )
    wait_until(lambda: client.status("grown")["last_tuning"])
    # That one may have begun before the texts were learnt.
    assert client.rebuild("grown")["reason"] == "rebuilt the forest from 9 samples"
