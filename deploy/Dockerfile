# From the project's root: docker build -f deploy/Dockerfile -t streamfuse .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md /project/
COPY streamfuse /project/streamfuse
RUN python -m venv /opt/streamfuse && /opt/streamfuse/bin/pip install --no-cache-dir "/project[fast]"

FROM python:3.11-slim
# Compiled kernels are used only on the CPU that they were made for, so name one that every node has.
ARG CPU=generic
ENV PATH=/opt/streamfuse/bin:$PATH \
    XDG_CACHE_HOME=/var/cache \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    STREAMFUSE_HTTP__HOST=0.0.0.0 \
    STREAMFUSE_HTTP__PORT=9480
COPY --from=build /opt/streamfuse /opt/streamfuse
RUN useradd --uid 10001 --no-create-home streamfuse && install -d -o 10001 /var/cache/streamfuse
USER 10001
RUN python -c "from streamfuse import Fuser; Fuser.compile()"
EXPOSE 9480
HEALTHCHECK CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:9480/healthz')"]
ENTRYPOINT ["streamfuse"]
CMD ["run"]
