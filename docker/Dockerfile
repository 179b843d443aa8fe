# From the repository's root: docker build -f docker/Dockerfile -t nexus .
FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/nexus && /opt/nexus/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home nexus && install -d -o nexus -m 700 /data
COPY --from=build /opt/nexus /opt/nexus
ENV PATH=/opt/nexus/bin:$PATH NEXUS_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
CMD ["nexusweb", "serve", "--bind", "0.0.0.0:8000"]
