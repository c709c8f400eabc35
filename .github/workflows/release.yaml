# A tag such as v0.1.0 publishes binaries to a GitHub release, and the image and the chart to the owner's registry.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  binaries:
    strategy:
      matrix:
        # The older Ubuntu's C library is no newer than the image's.
        include:
          - {arch: amd64, runner: ubuntu-22.04}
          - {arch: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --release --locked --bin plumb --bin plumb-aws --features plumb-provider-aws/ec2
      - name: Check that the tag is the version
        run: test "$(target/release/plumb --version)" = "plumb ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: |
            target/release/plumb
            target/release/plumb-aws
          if-no-files-found: error

  publish:
    needs: [check, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Sign in
        env:
          TOKEN: ${{ github.token }}
        run: |
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Pack the binaries and the chart
        run: scripts/pack "${GITHUB_REF_NAME#v}" "$REGISTRY/plumbline" dist
      - name: Push the image
        run: >-
          docker buildx build --push --platform linux/amd64,linux/arm64 --build-arg PROGRAMS=released
          --provenance mode=max --tag "$REGISTRY/plumbline:$GITHUB_REF_NAME"
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: Push the chart
        run: helm push dist/release/*.tgz "oci://$REGISTRY/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$IS_PRERELEASE" dist/release/*
