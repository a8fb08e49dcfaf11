package server

import (
	"testing"

	"sallyport/api"
)

func TestAClientLearnsNoSourceOfAMount(t *testing.T) {
	got := sandboxForClient(api.Sandbox{Mounts: []api.SandboxMount{{HostPath: "/srv", Volume: "home", SubPath: "users/ann", ContainerPath: "/data"}}})
	if got.Mounts[0] != (api.SandboxMount{ContainerPath: "/data"}) {
		t.Errorf("got %+v", got.Mounts)
	}
}
