# LIVEFOREST_API_KEY=choose-one docker compose up --build
name: liveforest

x-environment: &environment
  LIVEFOREST_REDIS: redis://redis:6379
  LIVEFOREST_BACKBONE: ${LIVEFOREST_BACKBONE:-}
  LIVEFOREST_ALLOWED_BACKBONES: ${LIVEFOREST_ALLOWED_BACKBONES:-}

x-liveforest: &liveforest
  build: .
  environment: *environment
  volumes:
    - cache:/home/liveforest/.cache # backbones and compiled kernels
  depends_on:
    redis:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 60s

x-worker: &worker
  <<: *liveforest
  healthcheck:
    disable: true # The image's check asks the API, which a worker does not run.

services:
  redis:
    image: redis:7.4
    command: ["redis-server", "--appendonly", "yes", "--maxmemory-policy", "noeviction"]
    volumes:
      - redis:/data
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 5s
    restart: unless-stopped

  api:
    <<: *liveforest
    command: ["liveforest", "serve", "--no-workers"]
    environment:
      <<: *environment
      LIVEFOREST_HOST: 0.0.0.0
      LIVEFOREST_API_KEY: ${LIVEFOREST_API_KEY:-} # Without one the API says so and stops.
    ports:
      - ${LIVEFOREST_PUBLISH:-127.0.0.1:8000}:8000

  extractor:
    <<: *worker
    command: ["liveforest", "worker", "extractor"]

  learner:
    <<: *worker
    command: ["liveforest", "worker", "learner"]

  tuner:
    <<: *worker
    command: ["liveforest", "worker", "tuner"]
    cpu_shares: 128 # A round lowers its own priority, but that only counts within its container.

volumes:
  cache:
  redis:
