package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"sallyport/e2e/conformance"
	"sallyport/e2e/lab"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/process"
)

func TestMain(m *testing.M) { os.Exit(lab.MainClosed(m)) }

const (
	curl       = "curl -sS --max-time 20"
	explicit   = curl + " -x 198.19.255.253:3128"
	ownFailure = 125
)

func TestRuntimeConforms(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	conformance.Runtime(t, h, func() runtime.Runtime {
		r, err := process.New(process.Options{Home: h.Dir, BinDir: filepath.Dir(lab.Program(t, "launcher"))})
		if err != nil {
			panic(err) // it is called from subtests
		}
		return r
	})
}

func TestModesConform(t *testing.T) {
	t.Parallel()
	conformance.Modes(t)
}

func TestOrphansKeepTheirFiles(t *testing.T) {
	t.Parallel()
	conformance.Orphans(t)
}

func TestAIOClientThroughTheRelay(t *testing.T) {
	t.Parallel()
	conformance.AIO(t)
}

// processes returns the ids of the lab's processes for which the file of that name in /proc holds text.
func processes(file, text string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
	for _, path := range paths {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

// helper returns the process id of the "keeper" or the "sidecar" of a home's one sandbox, or 0.
func helper(h *lab.Home, role string) (pid int) {
	if paths, _ := filepath.Glob(filepath.Join(h.Dir, "process", "*", role+".json")); len(paths) == 1 {
		text, _ := os.ReadFile(paths[0])
		_, _ = fmt.Sscanf(string(text), `{"pid":%d`, &pid)
	}
	return pid
}

// alive is false for a zombie, which the lab does not collect.
func alive(pid int) bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return len(command) > 0
}
