# The image of `whovox serve`, and of the Home Assistant add-on that config.yaml describes.
# It stays on Python 3.14, as .python-version does. Alpine has no wheel of llvmlite.
FROM python:3.14-slim

# The kernels are compiled for the processor at the first start, and cached in the volume.
ENV WHOVOX_MODEL=/data/model.wvx XDG_CACHE_HOME=/data/cache

WORKDIR /usr/src/whovox
COPY . .
# pyproject.toml bounds the versions.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --only-binary :all: ".[serve]"

WORKDIR /data
VOLUME /data
EXPOSE 10350

# An add-on cannot replace the command, so the default is the add-on's.
CMD ["python", "-m", "whovox_serve.addon"]
