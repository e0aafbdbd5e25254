"""The `liveforest` command, as a process."""

import json
import re
import shlex
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from parts import as_samples, blobs, hidden_direction, tickets, write_drawings
from processes import COMMAND, free_port, program, wait_until

from liveforest.clients import Client
from liveforest.clients.cli.demo_data import scipy_summaries
from liveforest.errors import Conflict, InvalidInput, NotFound
from liveforest.settings import FAST_BACKBONE


def run(*arguments, status=0):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_table_is_pushed_once_however_often_it_is_sent(url, tmp_path):
    x, y = blobs(150)
    table = tmp_path / "table.csv"
    frame = pd.DataFrame(x, columns=list("dcba")).assign(Kind=y)
    frame.to_csv(table, index=False)
    assert "Give --label one of: d, c, b, a, Kind" in run("push", "table", table, "--url", url, status=1).stderr
    for n in (140, 150):
        frame[:n].to_csv(table, index=False)
        assert f"learnt {n} samples" in run("push", "table", table, "--url", url, "--label", "kind", "--wait").stdout
    predictions = lines(run("predict", "table", table, "--url", url))
    assert [(each["row"], each["label"]) for each in predictions] == [(i + 1, str(label)) for i, label in enumerate(y)]
    assert json.loads(run("status", "table", "--url", url).stdout)["samples_learned"] == 150
    assert json.loads(run("tune", "table", "--url", url).stdout)["generation"] == 0

    with Client(url) as client:  # Lists and tables mix, in the order of the table's columns.
        assert client.predict("table", x[0])["label"] == str(y[0])
        client.push("lists", as_samples(x, y), wait=True)
    assert lines(run("predict", "lists", table, "--url", url, "--label", "Kind"))[0]["label"] == str(y[0])


def test_spellings_that_look_alike_are_pointed_out(url, tmp_path):
    (table := tmp_path / "table.csv").write_text("shade,size,label\nred,m,ok\nRED,M,Ok\nred.,m,dent\n")
    assert [line for line in run("push", "alike", table, "--url", url).stderr.splitlines() if "Warn" in line] == [
        "Warning: column 'shade' has 'red' and 'RED' as two categories.",
        "Warning: 'ok' and 'Ok' are two classes. If that is a slip, merge them: liveforest classes merge alike Ok ok",
    ]


def test_labels_and_names_in_any_script_work_in_an_ascii_locale(url, tmp_path, monkeypatch):
    (table := tmp_path / "größen.csv").write_text("maß,größe\n1,klein\n9,groß\n", encoding="utf-8")
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    run("push", "ascii", table, "--label", "größe", "--column", "maß=category", "--url", url, "--wait")
    run("classes", "rename", "ascii", "groß", "大", "--url", url)
    assert '"9","groß","大"' in run("predict", "ascii", table, "--table", "--url", url).stdout


def test_a_damaged_image_is_named_and_the_rest_of_its_folder_is_learnt(url, tmp_path):
    folder = write_drawings(tmp_path, 6)
    (folder / "circle/cut.png").write_bytes((folder / "circle/0.png").read_bytes()[:100])
    pushed = run("push", "folder", folder, "--url", url, "--wait")
    assert "cut.png: image is damaged" in pushed.stderr
    assert "learnt 12 samples of 2 classes" in pushed.stdout
    predictions = lines(run("predict", "folder", folder, "--url", url))
    assert [each["label"] for each in predictions] == ["circle"] * 6 + ["stripes"] * 6
    with Client(url) as client:
        sample = client.sample("folder", client.samples("folder", metadata={"file": "3.png"}, label="circle")[0]["id"])
    assert len(sample["features"]) > 100


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["push", "m", "absent.csv"], "no file or folder absent.csv"),
        (["status", "a/b"], "model name"),
        (["serve", "--host", "0.0.0.0"], "API key"),
        (["serve", "--redis", "localhost"], "Redis URL"),
        (["serve", "--redis", "redis://127.0.0.1", "--data", "x"], "Give one of them"),
    ],
)
def test_a_mistake_gets_a_message(arguments, words):
    assert words in run(*arguments, status=1).stderr


def test_with_no_service_it_says_how_to_start_one():
    assert "liveforest serve" in run("status", "--url", f"127.0.0.1:{free_port()}", status=1).stderr


def test_the_embedded_store_keeps_everything_over_a_restart(tmp_path):
    port, (x, y) = free_port(), blobs(200, noise=2)
    client, answers = Client(f"127.0.0.1:{port}"), []
    for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        with subprocess.Popen([COMMAND, "serve", "--data", tmp_path, "--port", str(port)]) as server:
            try:
                wait_until(client.status)
                if not answers:
                    client.push("m", as_samples(x, y), wait=True)
                answers.append(client.predict("m", [0, 0, 0, 0]))
            finally:
                server.send_signal(stop)
        assert server.returncode == (-9 if stop == signal.SIGKILL else 0)
    assert answers[0] == answers[1] == answers[2]


def test_the_text_demo_finds_enough_of_each_class_in_scipy():
    sizes = pd.DataFrame(scipy_summaries())["label"].value_counts()
    assert len(sizes) == 9 and sizes.min() >= 20


@pytest.mark.parametrize("kind", ["images", pytest.param("texts", marks=pytest.mark.slow)])
def test_the_demo_on_a_users_data_prints_a_curl_line_that_works(tmp_path, kind):
    pd.DataFrame(tickets(30)).drop(columns="id").set_axis(["it's a message", "team"], axis=1).to_csv(
        tmp_path / "t.csv", index=False
    )
    given = (
        [write_drawings(tmp_path / "my, shapes", 15)]
        if kind == "images"
        else ["--text", tmp_path / "t.csv", "--label", "team"]
    )
    with subprocess.Popen([COMMAND, "demo", *given, "--port", "0"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            told = ""
            while not (line := demo.stdout.readline()).startswith("curl"):
                assert line, told
                told += line
            reply = subprocess.run([program("curl"), "-s", *shlex.split(line)[1:]], capture_output=True, check=True)
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert "Tuning kept the model as it was: too few samples" in told
    assert json.loads(reply.stdout)["label"] == re.search(r"of class (\w+)", told)[1]


def test_the_command_and_the_client_load_no_library_before_they_need_it():
    for imported, unwanted in [("clients.cli", {"httpx", "pydantic", "numpy"}), ("clients.client", {"torch", "numba"})]:
        code = f"import sys, liveforest.{imported}; print({unwanted} & set(sys.modules))"
        assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_commands_approve_list_and_roll_back(url, tmp_path):
    x, y = hidden_direction(600)
    pd.DataFrame(x).add_prefix("x").assign(label=y, Part=np.arange(600) // 3).to_csv(tmp_path / "t.csv", index=False)

    def command(*arguments, status=0):
        result = run(arguments[0], "parts", *arguments[1:], "--url", url, status=status)
        return result.stderr if status else json.loads(result.stdout)

    with Client(url) as client:
        client.create("parts", forest={"n_trees": 15, "ridge": False}, tuning={"approval": "manual"})
        run("push", "parts", tmp_path / "t.csv", "--group", "part", "--url", url, "--wait")
        assert client.status("parts")["n_features"] == 24
        assert "nothing to roll back" in command("rollback", status=1)
        assert "no candidate" in command("reject", status=1)
        outcome = command("tune", "--depth", "head")
        assert (outcome["pending"], client.status("parts")["tuning_state"]) == (True, "awaiting_approval")
        assert int(outcome["reason"].split(" on ")[1].split()[0]) % 3 == 0
        assert [each["state"] for each in command("generations")["generations"]] == ["pending", "serving"]
        assert command("approve")["generation"] == 1
        assert command("rollback", "0")["generation"] == 2
        assert [each["action"] for each in command("rounds")["rounds"]] == ["rollback", "approve", "tune"]
        for error, words, call in (
            (Conflict, "first backbone", lambda: client.rollback("parts")),
            (NotFound, r"one of \[0, 1\]", lambda: client.rollback("parts", 7)),
            (InvalidInput, "backbone is for images", lambda: client.tune("parts", backbone=FAST_BACKBONE)),
            (InvalidInput, "depth", lambda: client.tune("parts", depth="deep")),
            (InvalidInput, "unknown option", lambda: client.tune("parts", auto=True)),
        ):
            with pytest.raises(error, match=words):
                call()
