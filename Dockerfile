# Kaireon on SQLite, unless KAIREON_DATABASE_URL names another database. See docs/deployment.md.

# BASE may be any Debian image whose `python3` is 3.12 or newer and has venv.
ARG BASE=docker.io/library/python:3.13-slim-trixie

FROM ${BASE} AS build
COPY . /source
# As constraints, the pins fix the versions of Kaireon's dependencies and install none of the test tools.
RUN python3 -m venv /opt/kaireon \
    && /opt/kaireon/bin/pip install --no-cache-dir --constraint /source/requirements.txt /source

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 kaireon \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/kaireon kaireon \
    && install --directory --owner kaireon --group kaireon --mode 700 /var/lib/kaireon
COPY --from=build /opt/kaireon /opt/kaireon
ENV PATH=/opt/kaireon/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    KAIREON_DATA_DIR=/var/lib/kaireon
# A number lets Kubernetes verify that the user is not root.
USER 10001:10001
WORKDIR /var/lib/kaireon
VOLUME /var/lib/kaireon
EXPOSE 8000

# Unlike urllib, http.client ignores the HTTP_PROXY that may be set for the webhook.
# The start period allows for migrations, during which nothing answers.
HEALTHCHECK --interval=30s --timeout=10s --start-period=10m \
    CMD ["python3", "-I", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000, timeout=8); c.request('GET', '/healthz'); r = c.getresponse(); print(r.read().decode()); sys.exit(r.status != 200)"]

# As process 1, Kaireon would ignore SIGTERM while it migrates, and would not reap a dead child's children.
ENTRYPOINT ["tini", "-s", "--", "kaireon"]
CMD ["serve", "--host", "0.0.0.0"]
