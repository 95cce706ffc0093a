# A run that learns from a Redis stream for as long as it is up. See docs/deploy.md.
name: subtone

services:
  subtone:
    image: subtone:cpu
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [run, --config, /etc/subtone.toml, --out, /runs/live]
    configs:
      - {source: subtone, target: /etc/subtone.toml}
    volumes:
      - runs:/runs
      - cache:/cache
    # The log gives the dashboard's address under this name, which browsers resolve to loopback.
    hostname: subtone.localhost
    ports:
      - 127.0.0.1:8642:8642
    depends_on:
      redis: {condition: service_healthy}
    # SIGTERM ends the run with a checkpoint and status 0, so `on-failure` would not resume it after a reboot.
    restart: unless-stopped
    stop_grace_period: 2m
    init: true # reaps Ray's processes
    shm_size: 256mb # Ray's object store does not fit in the default 64 MB
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  redis:
    image: redis:7.4-alpine
    command: [redis-server, /etc/redis.conf]
    configs:
      - {source: redis, target: /etc/redis.conf}
    volumes:
      - redis:/data
    ports:
      - 127.0.0.1:6379:6379
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put one in deploy/.env, as docs/deploy.md shows}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      start_period: 5m # a long stream takes time to load
    restart: unless-stopped

# The password goes in files, because every user of the host can read a container's command line.
configs:
  subtone:
    content: |
      [stream]
      sources = ["redis://:${REDIS_PASSWORD}@redis:6379/0?stream=dialogue"]

      [cluster]
      redis = "redis://:${REDIS_PASSWORD}@redis:6379/0"

      [monitor]
      host = "0.0.0.0"
      port = 8642
  redis:
    content: |
      requirepass "${REDIS_PASSWORD}"
      dir /data
      appendonly yes
      appendfsync always

volumes:
  runs:
  cache:
  redis:
