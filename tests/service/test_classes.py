"""Classes that are renamed, merged or removed, and undoing beyond the memory."""

import pytest
from parts import as_samples, blobs

from liveforest.clients import Client
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_LABELS


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def test_an_old_name_stands_for_the_new_until_it_is_set_free(client):
    client.push("names", as_samples(*blobs(30), "s"), wait=True)
    client.rename_class("names", "0", "zero")
    client.rename_class("names", "zero", "1", merge=True)
    client.rename_class("names", "uno", "1", merge=True)  # as the preview does, before any such sample has come
    client.push("names", [[1, 2, 3, 4]] * 3, ["0", "zero", "uno"], wait=True)
    client.label("names", "s0", "zero")
    status = client.status("names")
    assert (status["classes"], status["renamed"]) == (["1", "2"], {"0": "1", "zero": "1", "uno": "1"})
    client.remove_class("names", "0")
    client.push("names", [[1, 2, 3, 4]], ["0"], wait=True)
    assert client.status("names")["classes"] == ["0", "1", "2"]


def test_a_threshold_goes_with_its_class(client):
    client.push("limits", as_samples(*blobs(30, n_classes=4)), wait=True)
    client.create("limits", abstain={"classes": {"0": 0.1, "1": 0.2, "2": 0.3, "3": 0.4}})
    client.rename_class("limits", "0", "zero")
    client.rename_class("limits", "1", "2", merge=True)
    client.remove_class("limits", "3")
    assert client.status("limits")["abstain"]["classes"] == {"zero": 0.1, "2": 0.3}


def test_removing_a_label_makes_room_for_another(client):
    client.create("tags", task="multilabel", forest={"n_trees": 2})
    client.push("tags", [[0.0, 1.0]], [[f"t{i}" for i in range(MAX_LABELS)]], wait=True)
    with pytest.raises(InvalidInput, match="more than 512"):
        client.push("tags", [[1.0, 1.0]], [["new"]])
    client.remove_class("tags", "t7")
    client.push("tags", [[1.0, 1.0]], [["new"]], wait=True)
    assert "new" in client.status("tags")["classes"]


def test_an_undo_says_what_it_cannot_reach_and_keeps_the_trees_that_know_more(client):
    client.create("small", forest={"n_trees": 5, "memory_mb": 1, "ridge": False}, tuning={"auto": False})
    x, y = blobs(12000)
    client.push("small", as_samples(x[:6000], y[:6000]), wait=True)
    client.push("small", as_samples(x[6000:], (y[6000:] + 1) % 3), metadata={"batch": "bad"}, wait=True)
    assert client.status("small")["discards"]
    undone = client.delete_samples("small", metadata={"batch": "bad"})
    assert "had been evicted" in undone["warnings"][0]
    assert client.rounds("small")["rounds"] == []
