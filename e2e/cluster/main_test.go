//go:build linux

package cluster_test

import (
	"os"
	"testing"

	"sallyport/e2e/lab/cluster"
	"sallyport/e2e/lab/python"
)

// pythonPackages is the set that has pytest, and no framework.
const pythonPackages = "tools"

func TestMain(m *testing.M) { os.Exit(python.MainWith(cluster.Main, m, pythonPackages)) }
