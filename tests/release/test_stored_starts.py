"""Version 10: inspection, names of classes and unlabelled samples, with what they gave in `answers-10.json`.

"parts" learnt the good washers 0 to 2 and a boxed defect, and washer 3 waits. "pile" has the names of `tickets`, and
`tickets(6)` wait there. One more text is still queued for it, and a label with a box for "parts".
"""

import gzip
import json
import random

import pytest
from parts import file_bytes
from processes import wait_until
from stored_files import STORED, unzipped

from liveforest.clients import Client
from liveforest.clients.cli.demo_parts import washer
from liveforest.service.server import serving
from liveforest.settings import Settings


def photo(seed, kind="good"):
    return file_bytes(washer(kind, random.Random(seed)))


def test_a_database_keeps_its_patches_its_boxes_its_names_and_its_pile(tmp_path):
    answers = json.loads(gzip.decompress((STORED / "answers-10.json.gz").read_bytes()))
    unzipped("sqlite-10.db", tmp_path / "liveforest.db")
    with serving(Settings(data=tmp_path, port=0)) as url, Client(url) as client:
        wait_until(lambda: client.status("pile")["waiting"] == 7 and client.status("parts")["samples_learned"] == 5)
        assert client.predict("pile", "my parcel is lost")["probabilities"] == pytest.approx(answers["pile"], abs=0.01)
        client.label("pile", "t1", "delivery")
        assert client.sample("pile", "t1")["text"] == "where is the courier again, sorry"

        boxes = {each["id"]: each["regions"] for each in client.samples("parts") if "regions" in each}
        assert boxes == {"bad": [[0.2, 0.2, 0.6, 0.6]], "queued": [[0, 0, 0.5, 0.5]]}
        client.delete_sample("parts", "queued")
        assert client.predict("parts", image=photo(9))["score"] == pytest.approx(answers["parts"], abs=0.02)
        client.label("parts", "waits", "good")
        assert client.predict("parts", image=photo(3))["score"] < 0.5
