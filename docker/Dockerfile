# From the repository's top: docker build -f docker/Dockerfile -t tapeline .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/tapeline \
    && /opt/tapeline/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.13-slim
COPY --from=build /opt/tapeline /opt/tapeline
# A named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home tapeline \
    && install -d -o tapeline /data /shared \
    && ln -s /opt/tapeline/bin/tapeline /usr/local/bin/tapeline
USER 10001
WORKDIR /data
ENV TAPELINE_STORE=/data/store
EXPOSE 7410
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:7411'); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tapeline"]
CMD ["serve", "record", "--listen", "0.0.0.0:7410"]
