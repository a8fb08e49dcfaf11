package frameworks

import (
	"os"
	"testing"

	"sallyport/e2e/lab/python"
)

func TestMain(m *testing.M) { os.Exit(python.Main(m, "frameworks", "mcp2")) }
