#!/usr/bin/env bash
# Usage: run.sh [proxies|launcher|fleet|pods]...
# Runs the benchmarks, prints their tables, and writes bench/out/rows.json and chart.svg.
# ROUNDS sets how often each contender runs, and ONLY is a regexp over the work's name.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p bench/out
export BENCH_ROWS=$PWD/bench/out/rows.json CGO_ENABLED=0
: >"$BENCH_ROWS"
(($# > 0)) || set -- proxies launcher fleet pods

for part; do
	case $part in
	proxies)
		go build -trimpath -o bench/out/ ./bench/proxies
		closed=(unshare --net)
		((EUID == 0)) || closed+=(--map-current-user --keep-caps)
		PATH=$PATH:/usr/sbin "${closed[@]}" bench/out/proxies bin/egress-proxy
		;;
	launcher) go test -trimpath -run '^$' -bench . -benchtime 1x -timeout 30m ./bench ;;
	fleet | pods) go test -trimpath -run '^$' -bench . -benchtime 1x -timeout 30m "./bench/$part" ;;
	*) echo "there is no part $part; use proxies, launcher, fleet or pods" >&2 && exit 2 ;;
	esac
done
go run -trimpath ./bench/chart <"$BENCH_ROWS" >bench/out/chart.svg
