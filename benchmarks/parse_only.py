"""The baseline for predictions: a FastAPI route that only parses its body, on the service's server and parser."""

import sys

import pydantic_core
import uvicorn
from fastapi import FastAPI, Request, Response

app = FastAPI()


@app.post("/v1/models/{name}/predict")
async def predict(name: str, request: Request) -> Response:
    pydantic_core.from_json(await request.body())
    return Response(b"{}", media_type="application/json")


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False, proxy_headers=False)
