package sandbox_test

import (
	"slices"
	"testing"

	"sallyport/internal/backend"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox/sandboxtest"
)

func TestAFolderOfAClaimIsNotShownAsAllOfIt(t *testing.T) {
	s := sandboxtest.NewScene(t, func(o *backend.Options) { o.Runtimes[catalog.Kubernetes] = o.Runtimes[catalog.Docker] })
	wanted := s.Spec()
	wanted.Config.Runtime, wanted.Config.Mounts = catalog.Kubernetes, []runtime.Mount{{Volume: "home", SubPath: "users/ann", ContainerPath: "/data"}}
	s.Create("box", wanted)
	if got := s.Get("box").Info().Mounts; len(got) != 1 || got[0].SubPath != "users/ann" {
		t.Errorf("it has the mounts %+v", got)
	}
	if got := records(s, "box", record.Mount); !slices.ContainsFunc(got, func(r record.Record) bool { return r.Rule == "home/users/ann" }) {
		t.Errorf("the log has %+v", got)
	}
}
