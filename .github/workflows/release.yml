# A tag such as v0.1.0 becomes a draft release, with an archive for each system.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Ubuntu on offer, so that the binary needs no recent C library.
          - { runner: ubuntu-22.04, system: x86_64-linux }
          - { runner: ubuntu-22.04-arm, system: aarch64-linux }
          - { runner: macos-15, system: aarch64-macos }
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: nightsmith-${{ github.ref_name }}-${{ matrix.system }}
      RUSTUP_TOOLCHAIN: "1.95.0"
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 0, persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked
      - run: .ci/install
      - name: Pack
        run: |
          cargo build --locked --release
          test "$(target/release/nightsmith --version)" = "nightsmith ${GITHUB_REF_NAME#v}"
          mkdir "$ARCHIVE"
          cp target/release/nightsmith docs/nightsmith.1 README.md LICENSE "$ARCHIVE"
          tar -czf "$ARCHIVE.tar.gz" "$ARCHIVE"
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.system }}", path: "*.tar.gz" }

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { merge-multiple: true }
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum ./*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*.tar.gz SHA256SUMS
