"""The forms of the client, and a client that we did not write."""

import asyncio

import httpx
import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from parts import blobs, drawing, write_drawings
from processes import wait_until, web
from tritonclient.utils import InferenceServerException

from liveforest.clients import AsyncClient, Client, RedisProducer, exchange
from liveforest.errors import InvalidInput, NotFound, Unavailable
from liveforest.service.server import serving
from liveforest.settings import Settings

X, Y = blobs(90)
FRAME = pd.DataFrame(X, columns=list("abcd"))


def test_the_async_client_does_what_the_blocking_one_does(url, tmp_path):
    async def work():
        async with AsyncClient(url) as client:
            assert await client.push("async", FRAME.assign(kind=Y), "kind", wait=True) == 90
            answers = await asyncio.gather(*(client.predict("async", row) for _, row in FRAME.iterrows()))
            await client.export_model("async", tmp_path / "file")
            assert (await client.import_model("async-copy", tmp_path / "file"))["samples_learned"] == 90
            with pytest.raises(NotFound):
                await client.status("nothing")
            return answers

    answers = asyncio.run(work())
    with Client(url) as client:
        assert answers == client.predict_many("async-copy", FRAME)
        with pytest.raises(InvalidInput, match="no column 'label'"):
            client.push("async", FRAME)
    assert [each["label"] for each in answers] == list(map(str, Y))


def test_a_push_whose_reply_is_lost_is_retried_and_not_doubled(url, monkeypatch):
    monkeypatch.setattr(exchange, "FIRST_PAUSE_S", 0)
    send, sent = Client._send, []

    def losing_two_replies(client, request):
        response = send(client, request)
        sent.append(request.path.rpartition("/")[2])
        if len(sent) <= 2:
            raise httpx.ReadError("cut off")
        return response

    monkeypatch.setattr(Client, "_send", losing_two_replies)
    with Client(url) as client:
        client.push("retried", X, Y, wait=True)
        assert client.status("retried")["samples_learned"] == 90
        sent.clear()
        with pytest.raises(Unavailable):
            client.reset("retried")
    assert sent == ["reset"]


def test_a_producer_needs_only_redis(redis_url):
    with RedisProducer(redis_url) as producer:
        assert producer.push("m", FRAME, Y, metadata={"camera": 2}) == 90
        with pytest.raises(InvalidInput, match="label is missing"):
            producer.push("m", X)
    with serving(Settings(redis=redis_url, port=0)) as url, Client(url) as client:
        wait_until(lambda: len(client.samples("m", metadata={"camera": 2})) == 90)
        assert client.predict("m", FRAME.iloc[0])["label"] == str(Y[0])


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client_infers_features(url, binary):
    Client(url).push("vectors", X, Y, wait=True)
    client = triton.InferenceServerClient(url.removeprefix("http://"))
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("vectors")
    assert not client.is_model_ready("nothing")
    assert client.get_server_metadata()["name"] == "liveforest"
    assert client.get_model_metadata("vectors")["inputs"] == [
        {"name": "features", "datatype": "FP32", "shape": [-1, 4]}
    ]
    tensor = triton.InferInput("features", [90, 4], "FP32").set_data_from_numpy(X.astype(np.float32), binary)
    result = client.infer("vectors", [tensor], request_id="7")
    assert result.as_numpy("label").tolist() == list(map(str, Y))
    assert result.as_numpy("classes")[result.as_numpy("probabilities").argmax(axis=1)].tolist() == list(map(str, Y))
    assert result.get_response()["id"] == "7"
    narrow = triton.InferInput("features", [1, 3], "INT64").set_data_from_numpy(np.ones((1, 3), int), binary)
    with pytest.raises(InferenceServerException, match="takes 4"):
        client.infer("vectors", [narrow])
    client.close()


def test_tritons_client_infers_images(url, tmp_path):
    Client(url).push("shapes", write_drawings(tmp_path, 5), wait=True)
    images = np.array([drawing("stripes", 50), drawing("circle", 51)], object)
    with triton.InferenceServerClient(url.removeprefix("http://")) as client:
        tensor = triton.InferInput("image", [2], "BYTES").set_data_from_numpy(images)
        result = client.infer("shapes", [tensor], outputs=[triton.InferRequestedOutput("label")])
    assert (result.as_numpy("label").tolist(), result.as_numpy("classes")) == (["stripes", "circle"], None)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"shape": [10**9, 10**9]}, 413),
        ({"shape": [2, 4]}, 422),
        ({"name": "x"}, 422),
        ({"data": [[[1]], 2, 3, 4]}, 422),
    ],
)
def test_a_tensor_that_lies_is_refused(url, change, status):
    tensor = {"name": "features", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]} | change
    reply = web.post(f"{url}/v2/models/vectors/infer", json={"inputs": [tensor]})
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
