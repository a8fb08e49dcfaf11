#!/usr/bin/env bash
# Builds sallyport-launcher:latest from this source tree and this machine's CA roots.
# It needs no registry.
set -euo pipefail
cd "$(dirname "$0")/../.."

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT

for roots in "${SSL_CERT_FILE:-}" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem ""; do
	[[ -f $roots ]] && break
done
if [[ -z $roots ]]; then
	echo "found no CA roots; set SSL_CERT_FILE to a PEM bundle" >&2
	exit 1
fi
install -m 644 "$roots" "$context/ca-certificates.crt"
cp docker/launcher/Dockerfile "$context"

version=$(git describe --tags --always --dirty 2>/dev/null || echo dev)
arch=$(docker version --format '{{.Server.Arch}}')
CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath \
	-ldflags "-s -w -X sallyport/internal/version.Version=$version" -o "$context/" ./cmd/...
docker build --quiet --tag sallyport-launcher:latest "$context"
