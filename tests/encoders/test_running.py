"""Sharing one network between threads, and the means of running it on a GPU, as far as a CPU can show them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from processes import wait_until

from liveforest.encoders.batching import MOST_PASSED_OVER, Batcher, in_background
from liveforest.encoders.networks.cuda import DeviceRun

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
ROWS = np.random.default_rng(0).normal(size=(100, 8)).astype(np.float32)


def batches_for(requests, capacity):
    """They come in turn while the network is busy with a lone one. A negative item is one that can wait."""
    batches, go_on = [], threading.Event()

    def run(items):
        batches.append(items)
        go_on.wait()
        return np.array(items)

    def ask(items):
        with in_background() if items[0] < 0 else nullcontext():
            return batcher(items).tolist()

    batcher = Batcher(run, lambda items: len(items) <= capacity)
    with ThreadPoolExecutor(20) as pool:
        replies = [pool.submit(ask, [0])]
        wait_until(lambda: batches)
        for items in requests:
            replies.append(pool.submit(ask, items))
            wait_until(lambda: len(batcher._waiting) == len(replies) - 1)
        go_on.set()
    assert [each.result() for each in replies] == [[0], *requests]
    return batches[1:]


def test_predictions_that_wait_together_are_one_batch_and_go_before_learning():
    assert batches_for([[-1, -2], [1], [2, 3], [4, 5], [6]], capacity=4) == [[1, 2, 3, 6], [4, 5], [-1, -2]]


def test_predictions_cannot_stop_learning():
    assert batches_for([[-1], *([n] for n in range(1, 8))], capacity=1).index([-1]) == MOST_PASSED_OVER


def test_a_failed_batch_leaves_the_network_free():
    batcher = Batcher(lambda items: np.array([1 / item for item in items]), lambda items: True)
    with pytest.raises(ZeroDivisionError):
        batcher([0])
    assert batcher([2]) == [0.5]


@pytest.mark.parametrize("device", DEVICES)
def test_each_means_that_passes_is_used_and_an_overflow_is_done_again_in_full(device):
    weight, rows = torch.from_numpy(ROWS[:8]).to(device), ROWS.copy()
    run = DeviceRun(lambda x: x @ weight, torch.device(device), {"x": ROWS[:2]})
    assert run.means == ["half precision", "CUDA graphs"][: 1 + (device == "cuda")]
    rows[70] *= 1e6
    errors = np.linalg.norm(run({"x": rows}) - rows @ ROWS[:8], axis=1) / np.linalg.norm(rows @ ROWS[:8], axis=1)
    assert errors[70] < 1e-6 < errors.max() < 0.01


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_is_left_out_where_it_changes_the_vectors(device, caplog):
    eye = torch.eye(8, device=device)
    run = DeviceRun(lambda x: (x + 1000) @ eye - 1000, torch.device(device), {"x": ROWS[:2]})
    assert "without half precision" in caplog.text
    assert run({"x": ROWS}) == pytest.approx(ROWS, abs=1e-3)


def test_out_of_memory_halves_the_batch_for_good():
    sizes = []

    def forward(x):
        sizes.append(len(x))
        if len(x) > 20:
            raise torch.OutOfMemoryError
        return x

    run = DeviceRun(forward, torch.device("cpu"), {"x": ROWS[:2]})
    for _ in range(2):
        assert np.array_equal(run({"x": ROWS}), ROWS)
    assert [size for size in sizes if size > 20] == [50, 25]
