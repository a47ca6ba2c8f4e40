# From the top folder: docker build -f deploy/Dockerfile -t allotter:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package allotter --features kube

FROM debian:bookworm-slim
COPY --from=build /source/target/release/allotter /usr/local/bin/
USER 65532
ENTRYPOINT ["allotter"]
