# `docker build --tag plumbline:v0.1.0 .` builds both programs from source, which takes 10 GB of memory.
# `--build-arg FEATURES=` leaves out the EC2 kinds and most of that. The release workflow passes `--build-arg
# PROGRAMS=released`, to package the binaries in dist/ARCH that it has already built.
ARG PROGRAMS=compiled

FROM rust:1.95-bookworm AS build
ARG FEATURES=plumb-provider-aws/ec2
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin plumb --bin plumb-aws --features "$FEATURES" \
    && install -D --target-directory=/out target/release/plumb target/release/plumb-aws

FROM scratch AS compiled
COPY --from=build /out/ /

FROM scratch AS released
ARG TARGETARCH
COPY dist/$TARGETARCH/ /

FROM $PROGRAMS AS programs

# The C library and the authorities for TLS, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title=Plumbline org.opencontainers.image.licenses=Apache-2.0
COPY --from=programs --chmod=755 /plumb /plumb-aws /usr/local/bin/
COPY LICENSE /usr/share/doc/plumbline/LICENSE
USER 65532:65532
EXPOSE 8080 8081 9443
ENTRYPOINT ["plumb"]
CMD ["run"]
