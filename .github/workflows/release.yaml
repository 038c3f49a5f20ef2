name: Release

on:
  push:
    tags: ["v*"]
  # A run by hand builds everything, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The containers' C library is old, so that what they build runs on old systems too.
          - {runner: ubuntu-24.04, container: quay.io/pypa/manylinux_2_28_x86_64}
          - {runner: ubuntu-24.04-arm, container: quay.io/pypa/manylinux_2_28_aarch64}
          - {runner: macos-15-intel, container: ""}
          - {runner: macos-15, container: ""}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 120
    env:
      PROTOC: python-grpc-tools-protoc
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: astral-sh/setup-uv@v7
      - name: Install maturin and protoc
        run: |
          uv venv --python 3.12 "$RUNNER_TEMP/tools"
          uv pip install --python "$RUNNER_TEMP/tools" maturin grpcio-tools
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - name: Build the wheel and the archive
        id: build
        run: |
          maturin build --release --out dist
          deploy/release.sh dist
          echo "wheel=$(ls dist/*.whl)" >> "$GITHUB_OUTPUT"
      - name: Install the wheel, and scan the example
        uses: ./
        with:
          table: examples/orders
          wheel: ${{ steps.build.outputs.wheel }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  image:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build the image, and scan the example
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          docker tag "$(deploy/image.sh icegauge | tail -n 1)" "icegauge:$ARCH"
          docker run --rm --volume "$PWD/examples:/examples:ro" "icegauge:$ARCH" scan /examples/orders
          docker save --output "image-$ARCH.tar" "icegauge:$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.arch }}
          path: image-*.tar

  publish:
    if: github.event_name == 'push'
    needs: [build, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Check that the tag is the version that was built
        run: ls icegauge-"${GITHUB_REF_NAME#v}"-*.tar.gz
      - name: Push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "image-$arch.tar"
            docker tag "icegauge:$arch" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Draft the release
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*.whl ./*.tar.gz ./*.sha256
