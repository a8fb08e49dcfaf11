package agents

import (
	"os"
	"testing"

	"sallyport/e2e/lab/agents"
)

func TestMain(m *testing.M) { os.Exit(agents.Main(m)) }
