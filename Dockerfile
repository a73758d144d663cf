# One image runs both the operator and the workers.
# A pipeline that is written in Python needs workers with its own version.
ARG PYTHON=3.12
FROM python:${PYTHON}-slim AS tools
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY requirements.lock /
RUN pip install --no-cache-dir --constraint /requirements.lock uv
ENV UV_NO_CACHE=1 UV_SYSTEM_CERTS=1 UV_COMPILE_BYTECODE=1

# Only the list of dependencies goes on, so that other edits leave their layer cached.
# The status page, which alone draws charts, runs on the user's machine.
FROM tools AS pins
COPY pyproject.toml /
RUN uv pip compile /pyproject.toml --constraints /requirements.lock \
    --no-emit-package plotly --no-emit-package narwhals \
    --quiet --no-header --no-annotate --output-file /pins.txt

FROM tools AS dependencies
COPY --from=pins /pins.txt /
RUN uv pip install --prefix /dependencies --no-deps --requirements /pins.txt \
    && cd /dependencies/lib/python3.*/site-packages \
    && rm -rf pyarrow/include pyarrow/src pyarrow/tests numpy/*/tests

# gcc builds the compiled module for the per-pair loop.
FROM tools AS project
COPY . /source
RUN MAPREDUCE_REQUIRE_COMPILED=1 \
    uv pip install --prefix /project --no-deps --build-constraints /requirements.lock /source

FROM python:${PYTHON}-slim
# The base image has no bytecode, and a worker could not keep what it compiled at each start.
RUN python -m compileall -q -x '/(test|idlelib|lib2to3|site-packages)/' /usr/local/lib/python3.*/ \
    && useradd --uid 65532 --home-dir /tmp --no-create-home mapreduce
COPY --from=dependencies /dependencies /usr/local
COPY --from=project /project /usr/local
ENV PYTHONUNBUFFERED=1 HOME=/tmp
USER 65532
WORKDIR /tmp
CMD ["python", "-m", "mapreduce_operator.kube"]
