FROM python:3.11-slim

# "cpu" leaves out several gigabytes of CUDA libraries. The GPU override passes "cuda", for torch's usual build.
ARG TORCH=cpu
ENV PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY deploy/requirements.txt .
RUN grep -vE '^torch(vision)?==' requirements.txt | pip install --no-deps -r /dev/stdin \
    && index=$([ "$TORCH" = cuda ] || echo "--index-url https://download.pytorch.org/whl/$TORCH") \
    && pip install $index -c requirements.txt torch torchvision
COPY . .
RUN pip install --no-deps . && pip check \
    && useradd --create-home --uid 1000 liveforest \
    && install -d -o liveforest /home/liveforest/.cache /data /keys /kernels

USER liveforest
# Outside the cache's volume, which would hide those of a newer image.
ENV NUMBA_CACHE_DIR=/kernels
RUN python -m liveforest.workers.warming
WORKDIR /data
# Beyond loopback the service refuses to start without a key.
ENV LIVEFOREST_HOST=0.0.0.0 LIVEFOREST_DATA=/data PYTHONUNBUFFERED=1
EXPOSE 8000
# The API's /readyz, or a worker's own check where LIVEFOREST_HEALTH_PORT is set.
HEALTHCHECK --interval=10s --start-period=180s CMD ["python", "-c", "import os, urllib.request; urllib.request.urlopen('http://127.0.0.1:%s/readyz' % (os.environ.get('LIVEFOREST_HEALTH_PORT') or os.environ.get('LIVEFOREST_PORT', 8000)), timeout=5)"]
CMD ["liveforest", "serve"]
