import os

# Before numba is imported: kernels do not check their indices unless asked. Subprocesses inherit it.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
for variable in [name for name in os.environ if name.startswith("LIVEFOREST_")]:
    del os.environ[variable]

import httpx  # noqa: E402
import hypothesis  # noqa: E402
import pytest  # noqa: E402
import redis  # noqa: E402
from processes import RedisServer, wait_until  # noqa: E402
from stepping import Process  # noqa: E402

from liveforest.service.server import serving  # noqa: E402
from liveforest.settings import FAST_BACKBONE, Settings  # noqa: E402
from liveforest.stream.connect import connect  # noqa: E402
from liveforest.workers import pacing  # noqa: E402
from liveforest.workers.tuning import attempt  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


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
        wait_until(lambda: httpx.get(f"{url}/readyz").is_success)
        yield url


@pytest.fixture
def http(url):
    with httpx.Client(base_url=f"{url}/v1/models", timeout=300) as client:
        yield client


@pytest.fixture
def by_hand(monkeypatch):
    """No timer waits, and rounds run in the test's own process, where it can patch them."""
    from liveforest.workers.tuning.round import run_round

    monkeypatch.setattr(pacing.Every, "due", lambda self: True)
    monkeypatch.setattr(attempt, "run_apart", lambda task, report, interruption: run_round(task, report))


@pytest.fixture
def start(store, settings, by_hand):
    return lambda: Process(store, settings)


@pytest.fixture
def process(start):
    process = start()
    process.create()
    return process
