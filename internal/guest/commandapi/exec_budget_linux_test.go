package commandapi

import (
	"testing"
	"testing/fstest"
)

func TestOutputBudgetFollowsTheMemoryLimit(t *testing.T) {
	for _, name := range []string{"memory.max", "memory/memory.limit_in_bytes"} {
		for limit, want := range map[string]int64{"134217728\n": 16 << 20, "max\n": 64 << 20, "9223372036854771712\n": 64 << 20} {
			if got := outputBudget(fstest.MapFS{name: {Data: []byte(limit)}}); got != want {
				t.Errorf("%q in %s gave %d, want %d", limit, name, got, want)
			}
		}
	}
}
