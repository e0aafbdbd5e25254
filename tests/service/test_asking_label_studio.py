"""What we ask of Label Studio and of the clouds, which are both imitated."""

import base64
from types import SimpleNamespace

import httpx
import pytest

from liveforest import timers
from liveforest.errors import InvalidInput
from liveforest.service.label_studio.studio import Studio
from liveforest.settings import Settings


def studio_answering(monkeypatch, answer, token="secret"):
    """Every request ends in `answer`, whatever its host."""
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda self, request: answer(request))
    return Studio(Settings(label_studio_url="http://studio.test/ls", label_studio_token=token), {})


@pytest.mark.parametrize(
    ("address", "signed"),
    [
        ("s3://b/a b?.png", "https://b.s3.eu-west-1.amazonaws.com/a?signature=1"),
        ("gs://b/ü.png", "https://storage.googleapis.com/b/a?signature=1"),
        ("azure-blob://b/a.png", "https://account.blob.core.windows.net/b/a?signature=1"),
    ],
)
def test_an_image_in_cloud_storage_comes_by_way_of_label_studio(monkeypatch, address, signed):
    def answer(request):
        if request.url == signed and "Authorization" not in request.headers:
            return httpx.Response(200, content=b"the image")
        assert (request.url.path, request.headers["Authorization"]) == ("/ls/tasks/7/presign/", "Token secret")
        asked = base64.urlsafe_b64decode(request.url.params["fileuri"]).decode()
        return httpx.Response(303, headers={"Location": signed if asked == address else "https://s3.elsewhere.test/"})

    studio = studio_answering(monkeypatch, answer)
    assert studio.image(7, address) == b"the image"
    for refused in (signed, "s3://another/a.png"):
        with pytest.raises(InvalidInput, match="not in LIVEFOREST_IMAGE_HOSTS"):
            studio.image(7, refused)


def test_a_personal_token_lasts_through_a_long_training(monkeypatch):
    now = [1]

    def answer(request):
        if request.url.path == "/ls/api/token/refresh/":
            return httpx.Response(200, json={"access": str(now[0] + 300)})
        is_valid = now[0] < float(request.headers["Authorization"].removeprefix("Bearer "))
        now[0] += 40
        return httpx.Response(200 if is_valid else 401, json={"total": 2000, "tasks": [{"annotations": [{}]}]})

    monkeypatch.setattr(timers, "time", SimpleNamespace(monotonic=lambda: now[0]))
    assert len(list(studio_answering(monkeypatch, answer, token="a.b.c").annotated_tasks(1))) == 20
