# Serving images. The default one serves an artifact, and the target `compiler` also serves a model
# by its name on the Hub. See docs/installing.md.
ARG BASE=docker.io/library/debian:12-slim

FROM $BASE AS build-runtime
WORKDIR /src
COPY pyproject.toml ./
COPY tools/setup tools/
RUN KILN_TOOLCHAIN=apt tools/setup
COPY . .
RUN tools/build -DKILN_TESTS=OFF -DKILN_COMPILER=OFF kiln \
 && cmake --install build --strip --prefix /installed --component runtime

FROM build-runtime AS build-compiler
RUN tools/build -DKILN_COMPILER=ON kiln kiln-compile \
 && cmake --install build --strip --prefix /installed --component runtime \
 && cmake --install build --strip --prefix /installed --component compiler

FROM $BASE AS server
RUN useradd --uid 10001 --user-group --home-dir /data kiln && install -d -o kiln -g kiln /data
WORKDIR /data
EXPOSE 8000
# Bash can open a connection itself, so the image needs no HTTP client.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["bash", "-c", \
  "exec 3<>/dev/tcp/127.0.0.1/8000 && printf 'GET /health HTTP/1.0\\r\\n\\r\\n' >&3 && read -r _ status _ <&3 && [[ $status == 200 ]]"]
ENTRYPOINT ["kiln", "serve", "--host", "0.0.0.0"]

FROM server AS compiler
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates libcurl4 libllvm22 libmlir-22 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build-compiler /installed /usr/local
USER 10001:10001

FROM server AS runtime
COPY --from=build-runtime /installed /usr/local
USER 10001:10001
CMD ["-p", "/data/model.pef"]
