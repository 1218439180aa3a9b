# One image for every role: the arguments choose it. See docs/deployment.md.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements.txt ./
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-deps --requirement requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY gateway gateway
COPY consumers consumers
COPY sql sql
RUN /opt/venv/bin/pip install --no-deps . && /opt/venv/bin/pip check

FROM ${BASE}
# Process 1 ignores any signal that it has no handler for, so a role that is stopped while it still
# imports would run on until it is killed. tini passes signals on, and reaps what handlers leave behind.
RUN apt-get update && apt-get install --yes --no-install-recommends tini && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home gateway
# The account owns the environment so that an image built on this one can `pip install` without root.
COPY --from=build --chown=10001:10001 /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 PIP_NO_CACHE_DIR=1
WORKDIR /app
COPY --chown=10001:10001 gateway.toml ./
# A number, because Kubernetes cannot tell whether a name stands for root.
USER 10001:10001
EXPOSE 8000 8001 9100
ENTRYPOINT ["tini", "--", "gateway"]
CMD ["serve", "--host", "0.0.0.0", "--metrics-port", "9100"]
