"""After `erase`, a search of the store's files and of an export finds nothing of the sample."""

import struct
import subprocess
from contextlib import ExitStack

import pytest
from parts import as_samples, hidden_direction
from processes import RedisServer, wait_until

from liveforest.clients import Client
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.connect import connect

MAIL, ID, VALUE = "ada@example.com", "ticket-of-ada", 123.4567890123
TRACES = [MAIL.encode(), ID.encode(), struct.pack("<d", VALUE), b"123.4567890123", b"only-adas-class"]


@pytest.fixture(params=["sqlite", "redis"])
def service(request, tmp_path):
    with ExitStack() as stack:
        folder, url = tmp_path / "store", None
        if request.param == "redis":
            options = "--appendonly", "yes", "--rdbcompression", "no"
            url = stack.enter_context(RedisServer(folder, *options)).url
        settings = Settings(data=folder, redis=url, port=0)
        client = stack.enter_context(Client(stack.enter_context(serving(settings))))
        yield client, settings, folder


def traces_in(*paths):
    files = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    # By another process, since closing the database's file would drop this one's locks on it.
    data = subprocess.run(["cat", *files], capture_output=True).stdout
    return [trace for trace in TRACES if trace in data]


def test_erasing_leaves_no_trace(service, tmp_path):
    (client, settings, folder), (x, y) = service, hidden_direction(200)
    client.create("m", forest={"n_trees": 10}, tuning={"auto": False})
    hers = {"features": [VALUE, *x[0, 1:]], "metadata": {"mail": MAIL}}
    client.push("m", [*as_samples(x, y, "s"), hers | {"id": ID, "label": "only-adas-class"}], wait=True)
    assert client.tune("m", force=True)["promoted"]
    client.predict("m", hers["features"], id="waits", metadata=hers["metadata"])
    assert "only-adas-class" in client.predict("m", x[0], id="stays")["probabilities"]
    assert client.predict("m", [VALUE + 1, *x[0, 1:]], id="alike")["label"] == "only-adas-class"
    client.label("m", "alike", "0")
    store = connect(settings)
    bad = [{b"features": b"[1]", b"label": b"0", b"metadata": b'{"mail": "%b"}' % m} for m in (MAIL.encode(), b"other")]
    store.queue.add("m", bad)
    wait_until(lambda: client.status("m")["dead_letters"] == 2)
    assert traces_in(folder) == TRACES

    erased = client.erase("m", metadata={"mail": MAIL})
    assert erased == {"samples": 1, "predictions": 1, "dead_letters": 1, "erased": True}
    client.export_model("m", tmp_path / "export")
    assert traces_in(folder, tmp_path / "export") == []
    kept = client.generations("m")["generations"]
    assert [(each["generation"], each["depth"]) for each in kept] == [(2, None), (0, None)]
    assert len([key for key in store.blobs.keys("m") if key.startswith("head:")]) == 1
    store.close()
    status = client.status("m")
    assert (status["samples_learned"], status["waiting"], len(client.dead_letters("m"))) == (201, 1, 1)
    client.label("m", "stays", "1")
    assert client.import_model("copy", tmp_path / "export")["samples_learned"] == 201

    assert client.erase("m", [f"s{i}" for i in range(200)] + ["stays", "alike"])["erased"]
    client.push("m", as_samples(x, y), wait=True)
    assert client.status("m")["samples_remembered"] == 200


def test_deleting_by_metadata_drops_predictions_and_stores_no_filter(service):
    (client, _, folder), (x, y) = service, hidden_direction(20)
    client.push("m", as_samples(x, y), wait=True)
    assert client.delete_samples("m", metadata={"mail": MAIL})["deleted"] == 0
    assert traces_in(folder) == []
    client.predict("m", x[0], id="waits", metadata={"mail": MAIL})
    assert client.delete_samples("m", metadata={"mail": MAIL})["predictions"] == 1
    assert client.review("m") == []
