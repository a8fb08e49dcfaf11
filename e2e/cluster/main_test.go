//go:build linux

package cluster_test

import (
	"os"
	"testing"

	"sallyport/e2e/lab/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.Main(m)) }
