"""`liveforest.open`, and what a notebook shows."""

import asyncio
import doctest
import socket

import pandas as pd
import pytest
from parts import blobs

import liveforest
from liveforest.clients import Client
from liveforest.errors import InvalidInput, NotFound, Unavailable
from liveforest.service.server import serving
from liveforest.settings import Settings


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.testmod(liveforest) == (0, 2)


def test_it_needs_no_port_nor_key_and_serve_has_the_same_models(tmp_path, monkeypatch):
    x, y = blobs(60)

    async def cell():  # A notebook runs each in its event loop.
        with liveforest.open(tmp_path / "data") as live:
            live.push("m", x, y, wait=True)
            live.export_model("m", tmp_path / "file")
            live.import_model("copy", tmp_path / "file")
            with pytest.raises(NotFound):
                live.status("absent")
            return live, live.predict_many("m", x[:5])

    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "listen", None)
        patch.setenv("LIVEFOREST_API_KEY", "for another service")
        patch.setenv("LIVEFOREST_REDIS", "redis://for-another-service.invalid")
        closed, answers = asyncio.run(cell())
    with pytest.raises(Unavailable, match="closed"):
        closed.status()
    with serving(Settings(data=tmp_path / "data", port=0)) as url, Client(url) as client:
        assert client.predict_many("m", x[:5]) == client.predict_many("copy", x[:5]) == answers
    with pytest.raises(InvalidInput, match="'bakbone' is no setting"):
        liveforest.open(tmp_path, bakbone="x")


def test_predictions_as_a_frame_and_replies_as_tables_in_which_text_stays_text(tmp_path):
    frame = pd.DataFrame({"<u>": [1, 9] * 10}, index=range(100, 120))
    with liveforest.open(tmp_path) as live:
        live.push("m", frame, ["<script>", "large"] * 10, wait=True)
        answers = live.predict_many("m", frame, as_frame=True)
        assert answers.loc[101, "label"] == "large"
        assert answers[["p(<script>)", "p(large)"]].sum(axis=1).tolist() == pytest.approx([1] * 20)
        live.create("n", task="regression")
        live.push("n", frame, frame["<u>"] * 2, wait=True)
        assert live.predict_many("n", frame, as_frame=True).eval("low <= value <= high").all()
        live.push("tags", frame, [["a", "b"], []] * 10, wait=True)
        assert live.predict_many("m", [], as_frame=True).empty
        replies = live.status(), *(call(name) for name in ("m", "n", "tags") for call in (live.status, live.quality))
    models, status, quality, _, errors, _, labels = pages = [each._repr_html_() for each in replies]
    assert not any(tag in page for page in pages for tag in ("<script>", "<u>"))
    assert all(word in status for word in ("&lt;script&gt;", "&lt;u&gt;", "samples_learned"))
    assert ("regression" in models, "precision" in quality, "rmse" in errors, "threshold" in labels) == (True,) * 4
