"""The torch forest against the compiled one: on torch's CPU device, and on a GPU where there is one."""

import numpy as np
import pytest
import torch
from parts import blobs
from sklearn.datasets import load_digits

from liveforest.data.cells.values import text_code
from liveforest.encoders.recipe import Backbone
from liveforest.errors import InvalidInput
from liveforest.forest import OnlineForestClassifier, TensorForest
from liveforest.forest.analysis.triplets import find_neighbourhoods
from liveforest.forest.tensor.trees import TensorTrees
from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.successor import grow_successor
from liveforest.model.updates import apply_block
from liveforest.records import LEARN, Edit, Record

DIGITS, DIGIT = load_digits(return_X_y=True)
# With tests as wide as the default's, since each width compiles the kernels again.
SVM, PUBLISHED = {"tests": "svm", "svm_features": 2}, {"preset": "saffari", "tests": "mixed"}


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return request.param


def grown(device, x, y, n_batches=1, **options):
    forest = TensorForest(OnlineForestClassifier(30, **options), device)
    for rows in np.array_split(np.arange(len(y)), n_batches):
        forest.partial_fit(torch.tensor(x[rows]), torch.tensor(y[rows]))
    return forest


def assert_alike(twin, forest, x):
    assert np.array_equal(twin.apply(torch.tensor(x)).cpu(), forest.apply(x))
    assert np.allclose(twin.predict_proba(torch.tensor(x)).cpu(), forest.predict_proba(x), rtol=0, atol=1e-5)


@pytest.mark.parametrize("options", [{}, SVM, PUBLISHED, {"memory_mb": 1, "class_weight": {1: 3}}], ids=str)
def test_a_forest_has_the_same_leaves_and_probabilities_on_the_device(device, options):
    x, y = blobs(4000, n_features=9, n_classes=5, noise=2)
    x[::7, 2], y[3000:] = np.nan, (y[3000:] + 1) % 5  # Drift makes the other voices count.
    forest = OnlineForestClassifier(20, **options).partial_fit(x, y)
    twin = TensorForest(forest, device)
    assert_alike(twin, forest, x[-500:])
    assert_alike(twin, twin.to_classifier(), x[:50])


@pytest.mark.parametrize(("n_batches", "options"), [(1, {}), (12, {}), (1, PUBLISHED | {"min_samples": 5})], ids=str)
def test_it_learns_as_well_as_the_compiled_forest(device, n_batches, options):
    expected = OnlineForestClassifier(30, **options).fit(DIGITS[::2], DIGIT[::2]).score(DIGITS[1::2], DIGIT[1::2])
    forest = grown(device, DIGITS[::2], DIGIT[::2], n_batches, **options).to_classifier()
    assert forest.score(DIGITS[1::2], DIGIT[1::2]) > expected - 0.02


def test_what_it_grew_saves_loads_and_goes_on_learning(device, tmp_path):
    x, y = blobs(5000, n_classes=4)
    twin = grown(device, x[y < 3], y[y < 3], n_batches=3, memory_mb=1)
    twin.to_classifier().save(tmp_path / "forest")
    forest = OnlineForestClassifier.load(tmp_path / "forest")  # which checks every link
    assert_alike(twin, forest, x[:300])
    assert forest.diagnostics().memory_mb <= 1
    assert forest.partial_fit(x, y).score(*blobs(500, n_classes=4, seed=1)) > 0.99
    again = TensorForest(forest, device).partial_fit(torch.tensor(x[:9] + 50), torch.full((9,), -1))
    assert again.to_classifier().predict(x[:1] + 50) == -1


def test_it_splits_on_categories_gaps_and_sparse_columns(device):
    y = np.arange(600) % 4
    x = np.zeros((600, 300))
    x[:, 0], x[y == 2, 1], x[y == 3, 299] = np.where(y == 1, text_code("a"), text_code("b")), np.nan, 1
    blank = OnlineForestClassifier(10).partial_fit(np.zeros((1, 300)), [0])._forest
    blank.declare([1, 2, 3])
    twin = TensorTrees(blank, device)
    twin.learn(*(torch.tensor(array, device=device) for array in (x, y, np.ones(600))))
    assert np.array_equal(twin.to_forest([0, 1, 2, 3]).estimate(x).argmax(axis=1), y)


@pytest.mark.parametrize("negatives", ["strengthened", "generalized"])
def test_triplets_follow_their_pmfs(device, negatives):
    x, y = blobs(40, noise=3)
    forest = OnlineForestClassifier(8).fit(x, y)
    _, rank, low, high = find_neighbourhoods(forest._forest, x, 6)
    together = ((low[:, :1] <= rank) & (rank < high[:, :1])).sum(axis=0)
    positive = (8 - together) * (y == y[0])
    negative = together * (y != y[0] if negatives == "strengthened" else np.arange(40) != 0)
    anchors = torch.zeros(20_000, dtype=torch.int64)
    drawn = TensorForest(forest, device).triplets(
        torch.tensor(x), torch.tensor(y), anchors, negatives=negatives, min_size=6
    )
    for column, pmf in zip(drawn.cpu().numpy().T[1:], (positive, negative), strict=True):
        counts = np.bincount(column, minlength=40)
        assert np.allclose(counts / 20_000, pmf / pmf.sum(), atol=0.012)
        assert not counts[pmf == 0].any()


def test_a_live_model_is_rebuilt_on_the_device(device):
    x, y = blobs(3000)
    records = [
        Record(LEARN, f"{i}-0", str(i), str(label), 1.0, f"{i:016x}", pinned=i == 5) for i, label in enumerate(y)
    ]
    apply_block(live := LiveModel(ForestOptions(n_trees=10)), records, x)
    model = read_checkpoint(
        write_checkpoint(grow_successor(live, live.forest.options, "1", Backbone.first(), records, x, device))
    )
    assert not any(kept.hit for kept in list(model.memory.remembered.values())[:1000])  # which the device grew on
    assert (model.memory.contents()[0], model.forest.memory.pinned) == (records, {5})
    apply_block(model, [], x[:0], [(0, Edit("delete_all", "9999-0", label="0"))])
    assert (np.array(model.forest.labels, int)[model.predict(x[y > 0]).argmax(axis=1)] == y[y > 0]).mean() > 0.99


def test_bad_input_is_named(device):
    forest = grown(device, *blobs(30))
    for x, y, words in [
        (torch.ones(2, 3), [0, 1], "rows of 4"),
        (torch.ones(2, 4) / 0, [0, 1], "infinity"),
        (torch.ones(2, 4), [0.5, 1], "whole number"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            forest.partial_fit(x, y)
    with pytest.raises(InvalidInput, match="CPU only"):
        grown(device, *blobs(30), **SVM)
