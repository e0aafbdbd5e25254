import os
from functools import cache
from unittest.mock import patch

# Before numba is imported: kernels do not check their indices unless asked. Subprocesses inherit it.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
for variable in [name for name in os.environ if name.startswith("LIVEFOREST_")]:
    del os.environ[variable]

import httpx  # noqa: E402
import hypothesis  # noqa: E402
import pytest  # noqa: E402
import redis  # noqa: E402
from processes import RedisServer, wait_until, web  # noqa: E402
from stepping import Process  # noqa: E402
from typer.testing import CliRunner  # noqa: E402

from liveforest.clients.cli.commands import app  # noqa: E402
from liveforest.service.operations import transfers  # noqa: E402
from liveforest.service.server import serving  # noqa: E402
from liveforest.settings import FAST_BACKBONE, Settings  # noqa: E402
from liveforest.store.connect import connect  # noqa: E402
from liveforest.timers import Every  # noqa: E402
from liveforest.workers.learning.exporting import write_stored_model  # noqa: E402
from liveforest.workers.tuning import attempt  # noqa: E402
from liveforest.workers.warming import warm_all  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")
LONGEST = "command forest image_tuning faults kernels deployment light_install lifecycle processes bad_input docs"
WITHOUT_KERNELS = {"data", "encoders"}
warm_once = cache(warm_all)


def pytest_collection_modifyitems(items):
    """First what can run while the kernels compile, then the longest files, so that none runs alone at the end."""

    def place(path):
        return path.parent.name not in WITHOUT_KERNELS, path.stem.removeprefix("test_") not in LONGEST.split()

    items.sort(key=lambda item: place(item.path))


@pytest.fixture(scope="module", autouse=True)
def kernels(request):
    """Before a file's first service, which would otherwise keep its callers waiting for them."""
    if request.path.parent.name not in WITHOUT_KERNELS:
        warm_once()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    return redis_server.url


@pytest.fixture(params=["sqlite", "redis"])
def settings(request, tmp_path):
    url = request.getfixturevalue("redis_url") if request.param == "redis" else None
    return Settings(redis=url, data=tmp_path, port=0, backbone=FAST_BACKBONE)


@pytest.fixture
def store(settings):
    store = connect(settings)
    yield store
    store.close()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A whole service on the embedded store, shared by a file's tests."""
    with serving(Settings(data=tmp_path_factory.mktemp("data"), port=0, backbone=FAST_BACKBONE)) as url:
        wait_until(lambda: web.get(f"{url}/readyz").is_success)
        yield url


@pytest.fixture
def http(url):
    with httpx.Client(base_url=f"{url}/v1/models", timeout=300) as client:
        yield client


@pytest.fixture(scope="session", autouse=True)
def children_in_this_process():
    """Rounds and exports. Here they start at once, and a test can patch them. deployment/ runs them apart."""

    def run_here(task, report, interruption):
        from liveforest.workers.tuning.round import run_round

        return run_round(task, report)

    with patch.object(attempt, "run_in_child", run_here), patch.object(transfers, "write_in_child", write_stored_model):
        yield


@pytest.fixture
def by_hand(monkeypatch):
    """No timer waits."""
    monkeypatch.setattr(Every, "due", lambda self: True)


@pytest.fixture
def trees_alone(monkeypatch):
    """A ridge finds the `hidden_direction` by itself, and would leave a round nothing to gain."""
    monkeypatch.setattr(Process, "forest", {"ridge": False})


@pytest.fixture
def start(store, settings, by_hand):
    return lambda: Process(store, settings)


@pytest.fixture
def process(start):
    process = start()
    process.create()
    return process


@pytest.fixture
def command(url):
    return lambda *words: CliRunner().invoke(app, [*map(str, words), "--url", url], catch_exceptions=False).output
