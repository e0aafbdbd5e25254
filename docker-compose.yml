# LIVEFOREST_API_KEY=choose-one docker compose up --build --scale api=2 --scale extractor=2
name: liveforest

x-environment: &environment
  LIVEFOREST_REDIS: ${LIVEFOREST_REDIS:-redis://redis:6379}
  LIVEFOREST_BACKBONE: ${LIVEFOREST_BACKBONE:-}
  LIVEFOREST_ALLOWED_BACKBONES: ${LIVEFOREST_ALLOWED_BACKBONES:-}
  LIVEFOREST_LOG_FORMAT: ${LIVEFOREST_LOG_FORMAT:-json}

x-service: &service
  restart: unless-stopped
  logging:
    driver: local # which rotates

x-liveforest: &liveforest
  <<: *service
  build: .
  env_file:
    - path: .env # any other LIVEFOREST_* settings
      required: false
  volumes:
    - cache:/home/liveforest/.cache # backbones and their ONNX graphs
  depends_on:
    redis:
      condition: service_healthy
  stop_grace_period: 60s

x-worker: &worker
  <<: *liveforest
  environment:
    <<: *environment
    LIVEFOREST_HEALTH_PORT: 8001 # which the image's health check then asks

services:
  redis:
    <<: *service
    image: redis:7.4
    command:
      ["redis-server", "--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction",
       "--maxmemory", "${REDIS_MAXMEMORY:-4gb}"]
    volumes:
      - redis:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 10m # to load a large append-only file
    stop_grace_period: 60s

  proxy:
    <<: *service
    image: nginx:1.28-alpine
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    ports:
      - ${LIVEFOREST_PUBLISH:-127.0.0.1:8000}:8000
    depends_on: [api]
    healthcheck:
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8000/readyz"]
      interval: 10s
      start_period: 180s

  api:
    <<: *liveforest
    command: ["liveforest", "serve", "--no-workers"]
    environment:
      <<: *environment
      LIVEFOREST_HOST: 0.0.0.0
      LIVEFOREST_API_KEY: ${LIVEFOREST_API_KEY:-} # Without any key the API says so and stops.
      LIVEFOREST_KEYS_FILE: /keys/keys.json
    volumes:
      - cache:/home/liveforest/.cache
      - keys:/keys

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
  keys:
  redis:
