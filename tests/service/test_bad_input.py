"""Whatever arrives by a route, on the stream or in a file: no 500, no damaged model, and quick refusals."""

import base64
import io
import json
import resource
import socket
import struct
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from parts import as_samples, blobs, hidden_direction
from processes import served, wait_until, web
from stepping import Process

from liveforest.clients import Client, ExportedModel
from liveforest.errors import DamagedFile
from liveforest.forest import OnlineForestClassifier
from liveforest.forest.estimators.base import FILE_VERSION
from liveforest.limits import MAX_BODY_BYTES
from liveforest.model.checkpoint import VERSION, read_checkpoint, write_checkpoint
from liveforest.packing import pack, pack_rows, unpack, unpack_rows
from liveforest.service.http import guard
from liveforest.settings import Settings
from liveforest.store.connect import connect
from liveforest.store.formats.generations import HEAD_VERSION

with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
GOOD = {"features": [1.0, 2.0], "label": "a"}
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
FIELDS = [*GOOD, "id", "weight", "group", "image", "samples", "forest", "tuning", "backbone", "ids", "generation"]
FIELDS += ["metadata", "pinned", "labels", "crop", "abstain", "merge", "inputs"]
QUERY = ["limit", "start", "wait", "label", "metadata.a", "reasons", "novelty", "keep", "top_k", "waiting"]


@pytest.fixture(scope="module")
def routes(url):
    paths = web.get(f"{url}/openapi.json").json()["paths"]
    return [(method, path) for path in paths for method in paths[path] if not path.endswith("/tune")]


@with_fixtures
@given(st.data())
def test_no_request_causes_a_server_error(http, url, routes, data):
    method, path = data.draw(st.sampled_from(routes))
    odd = st.text(min_size=1, max_size=4).map(lambda text: quote(text, safe=""))
    path = path.format(
        name=data.draw(st.just("fuzz") | odd), id=data.draw(st.just("1-0") | odd), label=data.draw(st.just("a") | odd)
    )
    query = data.draw(st.dictionaries(st.sampled_from(QUERY), st.just("1") | st.text(max_size=3), max_size=2))
    fields = data.draw(st.dictionaries(st.sampled_from(FIELDS), JSON, max_size=2))
    body = data.draw(st.sampled_from([json.dumps(fields), json.dumps(GOOD | fields)]) | st.binary(max_size=9))
    kind = data.draw(st.sampled_from(["application/json", "multipart/form-data", "multipart/form-data; boundary=a"]))
    assert (
        http.request(method, url + path, params=query, content=body, headers={"Content-Type": kind}).status_code < 500
    )
    assert http.put("/fuzz").is_success
    assert http.post("/fuzz/samples", json=GOOD).status_code in (202, 422)
    assert http.get("/fuzz").json()["error"] is None


NUMBERS = st.lists(st.floats() | st.none() | st.integers(), min_size=1, max_size=3)
VALUES = st.binary(max_size=12) | (JSON | NUMBERS).map(lambda value: json.dumps(value).encode())
NAMES = st.sampled_from(
    [b"features", b"features_f32", b"label", b"id", b"weight", b"group", b"image", b"reason", b""]
) | st.sampled_from([b"metadata", b"pinned", b"served"])


@with_fixtures
@given(
    st.lists(st.dictionaries(NAMES, VALUES, max_size=2), min_size=1, max_size=4), st.sampled_from(["[1,2]", '{"a":1}'])
)
def test_every_entry_is_learnt_or_a_dead_letter_and_the_model_stays_whole(by_hand, tmp_path, changes, features):
    process = Process(connect(Settings(data=tmp_path)), Settings())
    process.create(n_trees=3)
    process.catalog.reset("m")
    good, n_dead = {b"features": features.encode(), b"label": b"a"}, process.store.registry.tail("m").n_dead
    process.store.queue.add("m", [good] * 5 + [good | change for change in changes])
    model, tail = process.learn([]), process.store.registry.tail("m")
    assert model.cursor.n_embedded + tail.n_dead - n_dead == 5 + len(changes)
    assert model.samples_learned >= 5
    assert np.isfinite(read_checkpoint(write_checkpoint(model)).predict(np.zeros((1, 9)))).all()
    process.store.close()


@pytest.fixture(scope="module")
def exported(url, tmp_path_factory):
    """The members of a small tuned model's file."""
    path = tmp_path_factory.mktemp("exported") / "file"
    with Client(url) as client:
        client.create("source", forest={"n_trees": 3})
        client.push("source", as_samples(*hidden_direction(120), prefix="s"))
        assert client.tune("source", force=True)["promoted"]
        client.export_model("source", path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, **options):
    with zipfile.ZipFile(file := io.BytesIO(), "w", **options) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def altered(data, value):
    """The JSON value with something else in one place."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 9)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value = value.copy()
        value[key] = altered(data, value[key])
        return value
    return data.draw(JSON)


def forged(data, kind, version, content):
    """With one thing changed, and a checksum that fits."""
    meta, arrays = unpack(kind, version, content)
    name = data.draw(st.sampled_from([*sorted(arrays), *["meta"] * 5]))
    if name == "meta":
        changed = altered(data, meta)
        return pack(kind, version, changed if isinstance(changed, dict) else {}, arrays)
    array = arrays[name].copy()
    if name in ("remembered", "ledger"):
        rows = altered(data, list(unpack_rows(array)))
        array = pack_rows(rows if isinstance(rows, list) else [rows])
    elif array.size and data.draw(st.integers(0, 4)):
        odd = [-2, -1, 0, 1, 2, 5, 10**6] + [np.nan, np.inf] * (array.dtype.kind == "f")
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(data.draw(st.sampled_from(odd))).astype(
            array.dtype
        )
    else:
        array = data.draw(st.sampled_from([array[1:], array.ravel(), np.zeros((0, 2**40)), np.ones(array.shape, "f2")]))
    return pack(kind, version, meta, arrays | {name: array})


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    x, y = blobs(120, noise=2)
    OnlineForestClassifier(2).fit(x[:60], y[:60]).save(path := tmp_path_factory.mktemp("forest") / "model")
    return path.read_bytes()


@settings(with_fixtures, max_examples=150)
@given(st.data())
def test_a_forged_model_file_is_refused_or_goes_on_learning(tmp_path, model_file, data):
    x, y = blobs(120, noise=2)
    (path := tmp_path / "model").write_bytes(forged(data, "model file", FILE_VERSION, model_file))
    with suppress(DamagedFile):
        grown = OnlineForestClassifier.load(path)._forest  # Its kernels check their indices under test.
        grown.learn(x, y.astype(np.int32), np.ones(120))
        grown.forget([3])
        assert grown.estimate(x).shape == (120, 3)


@settings(with_fixtures, max_examples=40)
@given(st.data())
def test_a_forged_export_is_refused_and_leaves_nothing_or_makes_a_working_model(http, exported, data):
    name = data.draw(st.sampled_from([*exported, "checkpoint"]))
    if name == "model.json":
        content = json.dumps(altered(data, json.loads(exported[name])))
    else:
        kind, version = {
            "checkpoint": ("checkpoint", VERSION),
            "heads": ("head", HEAD_VERSION),
            "originals": ("originals", 1),
        }[name.partition("/")[0]]
        content = forged(data, kind, version, exported[name])
    response = http.post("/forged/import", content=zipped(exported | {name: content}))
    assert response.status_code in (200, 422), response.text
    if response.is_error:
        assert http.get("/forged").status_code == 404
        return
    sample = as_samples(*hidden_direction(1), prefix="s")[0]
    assert http.post("/forged/samples?wait=true", json=sample | {"label": "new"}).status_code in (200, 422)
    assert http.post("/forged/predict", json=sample).status_code in (200, 422)
    assert all(http.get(f"/forged{part}").is_success for part in ("", "/generations", "/export"))
    http.delete("/forged")


def test_a_tree_that_loops_is_refused(tmp_path):
    OnlineForestClassifier(2).fit(*blobs(100)).save(path := tmp_path / "model")
    meta, arrays = unpack("model file", FILE_VERSION, path.read_bytes())
    arrays["trees.splits.child"] = np.zeros_like(arrays["trees.splits.child"])
    path.write_bytes(pack("model file", FILE_VERSION, meta, arrays))
    with pytest.raises(DamagedFile, match="circles"):
        OnlineForestClassifier.load(path)
    with pytest.raises(DamagedFile, match="not a whole exported model"):
        ExportedModel(path)


def png_that_claims(side):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6))) + chunk(b"IEND", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="it changes another process's limits")
def test_input_past_each_limit_is_refused_under_a_cap_on_memory(tmp_path, exported):
    meta, arrays = unpack("checkpoint", VERSION, exported["checkpoint"])
    wide = pack(
        "checkpoint", VERSION, meta, arrays | {"task.forest.trees.leaves.size": np.zeros((0, 20_000), np.int32)}
    )
    lying = json.dumps({"x": {"dtype": "F64", "shape": [2**37], "data_offsets": [0, 2**40]}}).encode()
    oversized = bytearray(zipped(exported))
    struct.pack_into("<II", oversized, oversized.index(b"PK\x01\x02") + 20, 2**31, 2**31)
    image = base64.b64encode(png_that_claims(60_000)).decode()
    cases = [
        ("samples", (bytes(2**20) for _ in range(300)), 413, "larger than"),
        ("samples", b"[" * 400_000, 422, "not valid JSON"),
        ("samples", b"[" + b"[]," * (MAX_BODY_BYTES // 3 - 9) + b"[]]", 413, "lists and objects"),
        ("predict", b'{"features": [' + b"0," * (MAX_BODY_BYTES // 2 - 9) + b"0]}", 413, "values"),
        ("samples", json.dumps({"image": image, "label": "a"}), 413, "pixels"),
        ("samples", json.dumps({"image": "http://127.0.0.1:1/cat.jpg", "label": "a"}), 422, "not base64"),
        ("samples", json.dumps({"image": "/etc/passwd.", "label": "a"}), 422, "not base64"),
        ("import", (bytes(2**20) for _ in range(300)), 413, "MAX_IMPORT_MB"),
        ("import", zipped({"model.json": bytes(10**8)}, compression=zipfile.ZIP_DEFLATED), 422, "compressed"),
        ("import", bytes(oversized), 422, "claim more bytes"),
        ("import", zipped(exported | {"checkpoint": struct.pack("<Q", len(lying)) + lying}), 422, "cut short"),
        ("import", zipped(exported | {"checkpoint": struct.pack("<Q", 2**50)}), 422, "cut short"),
        ("import", zipped(exported | {"checkpoint": wide}), 422, "do not fit"),
    ]
    with served("--data", tmp_path, max_import_mb=50) as (process, url), Client(url) as client:
        client.push("whole", GOOD, wait=True)
        in_use = int(Path(f"/proc/{process.pid}/statm").read_text().split()[5]) * resource.getpagesize()
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (in_use + 200 * 2**20,) * 2)
        for route, body, status, words in cases:
            response = web.post(f"{url}/v1/models/m/{route}", content=body, timeout=60)
            assert (response.status_code, words in response.text) == (status, True), response.text
        assert client.predict("whole", [1, 2])["label"] == "a"
        assert [model["name"] for model in client.status()["models"]] == ["whole"]


def test_large_bodies_wait_their_turn_while_small_ones_pass(http, monkeypatch):
    monkeypatch.setattr(guard, "MAX_BODIES_BYTES", 300_000)

    def status(n_bytes):
        return http.post("/turns/samples", content=json.dumps(GOOD).ljust(n_bytes)).status_code

    def statuses_behind_a_slow_one():
        head = b"POST /v1/models/turns/samples HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n"
        with socket.create_connection((http.base_url.host, http.base_url.port)) as slow:
            slow.sendall(head + b" " * 250_000)
            return [status(n_bytes) for n_bytes in (1000, 100_000, 1000)]

    # With a new slow one each time, since it is the one to be refused if it is read last.
    wait_until(lambda: statuses_behind_a_slow_one() == [202, 429, 202])
    wait_until(lambda: status(100_000) == 202)
