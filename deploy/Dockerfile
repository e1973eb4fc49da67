# From the root of the checkout: docker build -f deploy/Dockerfile -t REGISTRY/plimsoll:0.1.0 .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin plimsoll \
    && deploy/gather target/release/plimsoll /rootfs

# deploy/release builds this stage alone, around a binary that is built outside a container.
FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENTRYPOINT ["/plimsoll"]
