# Run `make help` for the targets; docs/development.md says more.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
GOBUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X sallyport/internal/version.Version=$(VERSION)"
PREFIX ?= /usr/local
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# CMD reaches the sandbox's shell as it was typed: neither make nor the host's
# shell expands it.
unexport CMD
run: export SANDBOX_COMMAND := $(value CMD)

.PHONY: build install dist image run test lint check bench lab clean help

build: ## build the three programs into bin/
	$(GOBUILD) -o bin/ ./cmd/launcher
	GOOS=linux $(GOBUILD) -o bin/ ./cmd/egress-proxy ./cmd/sandbox-agent

install: build ## install under PREFIX (default /usr/local), with shell completions
	packaging/stage.sh bin "$(DESTDIR)$(PREFIX)"

dist: ## write archives for PLATFORMS, .deb packages and checksums into dist/
	packaging/dist.sh "$(VERSION)" "$(DIST)" $(PLATFORMS)

image: ## build the small sandbox image, once
	@docker/sandbox/build.sh --pull >/dev/null

run: build ## open a shell in a sandbox, or run CMD='...' there
	@if [ -n "$$SANDBOX_COMMAND" ]; then set -- bash -c "$$SANDBOX_COMMAND"; \
	elif [ -t 0 ] && [ -t 1 ]; then set -- bash; \
	else set -- bash -c 'echo "Hello from sandbox $$HOSTNAME. Its only route leads to its proxy:"; ip route show default 2>/dev/null || cat /proc/net/route'; fi; \
	if docker version >/dev/null 2>&1; then \
		docker/sandbox/build.sh >/dev/null && exec bin/launcher run --image sallyport-sandbox:latest -- "$$@"; \
	else \
		echo "No Docker engine answers, so this uses the process runtime (docs/process.md)." >&2; \
		exec bin/launcher run --runtime process -- "$$@"; \
	fi

test: ## run the unit tests, then the end-to-end tests if Docker answers
	@.ci/test

lint: ## run the formatters' checks and the linters
	@.ci/lint

check: lint test ## lint and test

bench: build image ## measure beside Squid, HAProxy and plain Docker; PARTS=proxies or launcher
	@bench/run.sh $(PARTS)

lab: image ## hold the end-to-end tests' closed network open until Ctrl-C
	@go run ./e2e/lab/cmd/lab

clean: ## remove bin/ and dist/
	rm -rf bin dist

help: ## list the targets
	@sed -n 's/^\([a-z]*\):.*## /\1	/p' Makefile
