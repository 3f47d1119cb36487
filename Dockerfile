FROM python:3.11-slim AS build
RUN python -m venv /opt/spanwatch
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY shared shared
COPY services services
RUN /opt/spanwatch/bin/pip install --no-cache-dir --constraint requirements.lock ".[registry,protobuf]"
RUN /opt/spanwatch/bin/spanwatch compile --portable

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home spanwatch && install -d -o spanwatch /var/cache/spanwatch
COPY --from=build /opt/spanwatch /opt/spanwatch
# A processor that can't run the portable kernels compiles its own, into this cache.
ENV PATH=/opt/spanwatch/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/spanwatch \
    XDG_CACHE_HOME=/var/cache/spanwatch \
    SPANWATCH_METRICS_HOST=0.0.0.0 \
    SPANWATCH_METRICS_PORT=9464
USER 10001
EXPOSE 8080 9464
ENTRYPOINT ["spanwatch"]
CMD ["--help"]
