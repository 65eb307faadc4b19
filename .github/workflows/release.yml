name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  bundle:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: infra/package --bundle out
      - uses: actions/upload-artifact@v4
        with:
          name: bundle
          path: out

  binaries:
    strategy:
      matrix:
        include:
          - { runner: macos-14, platform: macos-arm64, binary: vm-janitor }
          - { runner: windows-2022, platform: windows-x86_64, binary: vm-janitor.exe }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: cargo build --locked --release
      - name: Pack
        env:
          BINARY: ${{ matrix.binary }}
          PLATFORM: ${{ matrix.platform }}
        run: |
          mkdir out
          tar czf "out/vm-janitor-${GITHUB_REF_NAME#v}-$PLATFORM.tar.gz" LICENSE -C target/release "$BINARY"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: out

  publish:
    needs: [checks, bundle, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: out
          merge-multiple: true
      - name: Publish the image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker build --file infra/kubernetes/Containerfile --tag "$image" .
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"
      - name: Publish the files
        working-directory: out
        run: |
          for file in *.tar.gz; do sha256sum "$file" >"$file.sha256"; done
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file ../CHANGELOG.md ./*
