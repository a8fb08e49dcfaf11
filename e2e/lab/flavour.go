package lab

import (
	"fmt"
	"os"
	"testing"
)

// EngineVar is the variable that names one of the flavours, for root's lab to run on.
const EngineVar = "SALLYPORT_LAB_ENGINE"

// treeScript unpacks the flavours' programs.
const treeScript = "e2e/lab/engines/tree.sh"

// Flavour is an engine and the way it is set up. The zero value is this machine's dockerd, as root.
type Flavour struct {
	Name     string
	Podman   bool
	Rootless bool // it runs as the launcher's user
	Remapped bool // with userns-remap
	GVisor   bool // it has runsc, which each Home's config asks for
}

var flavours = []Flavour{
	{Name: "docker"},
	{Name: "docker-rootless", Rootless: true},
	{Name: "docker-userns", Remapped: true},
	{Name: "podman", Podman: true},
	{Name: "podman-rootless", Podman: true, Rootless: true},
	{Name: "gvisor", GVisor: true},
}

// On returns the flavour of the lab's engine.
func On(t testing.TB) Flavour { return current(t).flavour }

func chosenFlavour() (Flavour, error) {
	name := os.Getenv(EngineVar)
	if name == "" {
		return Flavour{}, nil
	}
	var names []string
	for _, f := range flavours {
		if f.Name == name {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return Flavour{}, fmt.Errorf("%s is %q; use one of %v", EngineVar, name, names)
}
