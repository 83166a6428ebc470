# From the repository's root: docker build --file deploy/Dockerfile --tag wasm-apiserver:0.1.0 .
# This is for machines on which `make image` cannot run. The tests run that image, and not this one.

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist --package wasm-apiserver --features etcd

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 --mode 700 /var/lib/wasm-apiserver
COPY --from=build /source/target/dist/wasm-apiserver /usr/local/bin/
USER 65532:65532
ENV KUBECONFIG=/var/lib/wasm-apiserver/admin.kubeconfig
EXPOSE 8443
ENTRYPOINT ["wasm-apiserver"]
CMD ["serve", "--bind-address=0.0.0.0", "--data-dir=/var/lib/wasm-apiserver"]
