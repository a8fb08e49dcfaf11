package docker

import (
	"testing"

	"github.com/docker/docker/api/types"
)

// bePodman makes the engine say that it is Podman.
func (f *fakeEngine) bePodman(version string) {
	f.version.Components = []types.ComponentVersion{{Name: "Podman Engine", Version: version}, {Name: "Conmon", Version: "2.1.12"}}
}

func TestPodmanBeforeVersion5IsRefused(t *testing.T) {
	for version, refused := range map[string]bool{"3.4.4": true, "4.9.3": true, "5.0.0-rc1": false, "5.4.2": false, "10.0.0": false} {
		r := newRig(t)
		r.bePodman(version)
		report, err := r.rt.Examine(t.Context())
		if refused {
			wantError(t, err, "Podman "+version, "use Podman 5 or later")
			continue
		}
		must(t, err)
		equal(t, "version", report.Version, version)
	}
}
