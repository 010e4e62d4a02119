# Kaireon with PostgreSQL and Redis. See docs/deployment.md.

# The volumes are named after this, so a clone in another folder finds the same data.
name: kaireon

services:
  kaireon:
    build: .
    restart: unless-stopped
    ports:
      - "${PUBLISH_AT:-127.0.0.1:8000}:8000"
    env_file:
      - path: .env
        required: false
    environment:
      KAIREON_DATABASE_URL: postgres://kaireon@/kaireon?host=/run/postgresql
      KAIREON_BROKER_URL: redis://redis/0
    volumes:
      - data:/var/lib/kaireon
      - socket:/run/postgresql
    networks: [default, broker]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    # Kaireon takes up to 15 s to stop.
    stop_grace_period: 20s
    ulimits:
      nofile: 65536
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    # Another major version cannot open this one's files: dump and restore to change it.
    image: docker.io/library/postgres:17-trixie
    restart: unless-stopped
    # PostgreSQL asks for no password, because only a container that mounts its socket can reach it.
    # Never give it a network while it trusts every connection.
    network_mode: none
    environment:
      POSTGRES_USER: kaireon
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/run/postgresql
    healthcheck:
      # The socket already answers while the image is still creating the database. Loopback does not.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kaireon]
      interval: 5s
      start_period: 5m
    stop_grace_period: 1m
    # Parallel queries and vacuums can need more than Docker's 64 MB.
    shm_size: 256mb

  redis:
    image: docker.io/library/redis:8
    restart: unless-stopped
    # The broker carries only reminders to sweep, so it saves nothing.
    command: [redis-server, --save, ""]
    networks: [broker]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  broker:
    internal: true

volumes:
  data:
  database:
  socket:
