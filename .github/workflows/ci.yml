name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

# Ubuntu 24.04 restricts an ordinary user's user namespaces, which the process runtime
# and the image's build use. Every job lifts that first.
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      # Root installs packages, and starts the labs' engines in namespaces of their own.
      # The cluster's programs come from conda-forge, through the runner's own conda.
      - run: sudo env "PATH=$PATH" .ci/run

  real-aio-image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      IMAGE: ghcr.io/agent-infra/sandbox:1.11.0
    steps:
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: docker pull "$IMAGE"
      - run: make image
      # Without root, the lab uses the engine that has the image.
      - run: env CI=true "SALLYPORT_TEST_AIO_IMAGE=$IMAGE" go test -count=1 -v ./e2e -run RealAIO
