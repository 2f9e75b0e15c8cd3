# The two programs and their libraries, and nothing else: no shell and no package manager. See docs/containers.md.
FROM debian:12-slim AS build
COPY . /src
WORKDIR /src
RUN ./dev build
RUN packaging/container/assemble.sh build /image && mkdir /image-data

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /image-data /data
USER 65532:65532
VOLUME /data
EXPOSE 6379 8379
ENTRYPOINT ["/usr/bin/ebb-server", "/etc/ebb/ebb.conf"]
