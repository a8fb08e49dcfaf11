package doctor

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"sallyport/internal/runtime/docker"
)

func TestEngineIsNamedAndAdviceFitsIt(t *testing.T) {
	cpus := []string{"cpus"}
	for want, engine := range map[string]docker.Report{
		"engine ok Docker 26.1.5+dfsg1, rootful,":     {Name: "Docker", Version: "26.1.5+dfsg1"},
		"engine warning Docker 19.03.1, rootful,":     {Name: "Docker", Version: "19.03.1"},
		"engine ok Docker 29.0.0, with userns-remap,": {Name: "Docker", Version: "29.0.0", Remapped: true},
		"engine ok Podman 5.4.2, rootless,":           {Name: "Podman", Version: "5.4.2", Podman: true, Rootless: true},
		"mounts warning":                              {Remapped: true},
		"cpus; enable those cgroup controllers":       {Unenforced: cpus},
		"needs cgroup v2":                             {Unenforced: cpus, Rootless: true, CgroupVersion: "1"},
		"Delegate=":                                   {Unenforced: cpus, Rootless: true, CgroupVersion: "2", CgroupDriver: "systemd"},
		"--now podman.socket":                         {Unenforced: cpus, Rootless: true, CgroupVersion: "2", Podman: true},
		"--now docker":                                {Unenforced: cpus, Rootless: true, CgroupVersion: "2"},
	} {
		var said strings.Builder
		e := &exam{report: func(f Finding) { fmt.Fprintln(&said, f.Check, f.Status, f.Detail) }}
		e.describe(engine, "unix:///engine.sock")
		if !strings.Contains(said.String(), want) {
			t.Errorf("want %q in:\n%s", want, &said)
		}
	}
}

func TestAdviceFitsWhatFailed(t *testing.T) {
	for message, want := range map[string]string{
		"the sidecar did not come up: EOF": "modprobe", "cannot start the sidecar: no such file": "netavark", `the uplink "x" is not a Podman network`: "",
	} {
		err, engine := errors.New(message), docker.Report{Podman: true}
		if advice := kernelAdvice(err, engine) + networkAdvice(err, engine); !strings.Contains(advice, want) || want == "" && advice != "" {
			t.Errorf("%s: %q", message, advice)
		}
	}
}
