# From the repository's root:
#   docker build -f deploy/Dockerfile -t triton-trace .
#   docker build -f deploy/Dockerfile --target replay --build-arg TRITON=triton==3.6.0 -t triton-trace-replay .

FROM python:3.12-slim AS wheel
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY proto proto
COPY tracer tracer
COPY collector collector
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM python:3.12-slim AS base
COPY --from=wheel /wheels /wheels
RUN pip install --no-cache-dir "$(echo /wheels/*.whl)[fleet]" \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home triton-trace \
    && install -d -o 10001 -g 10001 -m 700 /data
ENV TRITON_TRACE_DIR=/data PYTHONUNBUFFERED=1
WORKDIR /data
ENTRYPOINT ["triton-trace"]

# A recipe replays only on the Triton build that made it, so TRITON must be what the jobs install.
FROM base AS replay
ARG TRITON=triton
RUN pip install --no-cache-dir "$TRITON"
USER 10001:10001
CMD ["replay", "--follow"]

FROM base AS collector
USER 10001:10001
EXPOSE 4317 4318
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4318/healthz')"]
CMD ["serve", "--host", "0.0.0.0"]
