# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
x-gpu: &gpu
  build:
    args:
      TORCH: cuda
  environment:
    LIVEFOREST_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  api: *gpu
  extractor: *gpu
  tuner: *gpu
