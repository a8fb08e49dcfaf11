#!/usr/bin/env bash
# Loads the image that `make dist` writes for the launcher into the engine, as sallyport-launcher:latest.
# It is made from this source tree and this machine's CA roots, and needs no registry.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

version=$(git describe --tags --always --dirty 2>/dev/null || echo dev)
arch=$(docker version --format '{{.Server.Arch}}')
CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath \
	-ldflags "-s -w -X sallyport/internal/version.Version=$version" -o "$work/" ./cmd/...
CGO_ENABLED=0 GOOS='' GOARCH='' go run -trimpath ./packaging/images "$version" "$arch" "$work" "$work"
docker load --quiet --input "$work"/sallyport-launcher-image-*.tar
docker tag localhost/sallyport-launcher:latest sallyport-launcher:latest
