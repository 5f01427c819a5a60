# One image for the head, the workers and the driver. From the repository's root:
#   docker build -f deploy/Dockerfile -t stratsim:0.1.0 .
FROM python:3.11.14-slim-bookworm

# KubeRay's health probes call wget; LightGBM and Treelite link to OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/*

COPY deploy/requirements.txt /opt/stratsim/requirements.txt
RUN pip install --no-cache-dir --no-deps --requirement /opt/stratsim/requirements.txt

COPY pyproject.toml README.md /opt/stratsim/
COPY platform /opt/stratsim/platform
COPY scenarios /opt/stratsim/scenarios
RUN pip install --no-cache-dir --no-deps /opt/stratsim

# Without ray_bootstrap_config.yaml, a Ray head asks cloud metadata services where it is running.
RUN useradd --create-home --uid 1000 stratsim \
    && install --directory --owner stratsim /srv/study /srv/study/runs \
    && echo '{}' > /home/stratsim/ray_bootstrap_config.yaml
USER 1000
WORKDIR /srv/study
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 NUMBA_CACHE_DIR=/home/stratsim/.cache/numba

# Compile the evaluator once here, not once on every node.
RUN stratsim run hiring --workers 0 --out /tmp/warm && rm -r /tmp/warm

CMD ["stratsim", "--help"]
