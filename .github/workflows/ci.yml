name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      # The process runtime's tests need user namespaces as an ordinary user.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # Root installs packages, and starts the labs' engines in namespaces of their own.
      - run: sudo env "PATH=$PATH" .ci/run

  real-aio-image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      IMAGE: ghcr.io/agent-infra/sandbox:1.11.0
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: docker pull "$IMAGE"
      - run: make image
      # Without root, the lab uses the engine that has the image.
      - run: env CI=true "SALLYPORT_TEST_AIO_IMAGE=$IMAGE" go test -count=1 -v ./e2e -run RealAIO
