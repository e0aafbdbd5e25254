FROM python:3.11-slim

# PyPI's torch brings its own CUDA libraries, so one image serves both CPU and GPU.
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir . \
    && useradd --create-home --uid 1000 liveforest \
    && install -d -o liveforest /home/liveforest/.cache /data

USER liveforest
WORKDIR /data
# Beyond loopback the service refuses to start without LIVEFOREST_API_KEY.
ENV LIVEFOREST_HOST=0.0.0.0 LIVEFOREST_DATA=/data PYTHONUNBUFFERED=1
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=180s CMD ["python", "-c", "import os, urllib.request; urllib.request.urlopen('http://127.0.0.1:%s/readyz' % os.environ.get('LIVEFOREST_PORT', 8000), timeout=5)"]
CMD ["liveforest", "serve"]
