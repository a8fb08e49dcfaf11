package template_test

import (
	"reflect"
	"testing"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

func TestAKeyHasNoSayInTheImageThatOthersShare(t *testing.T) {
	file := config.Default().Sandbox
	file.Setup = []string{"fetch $MINE || true"}
	load := template.Loader(func(template.Choice) (spec.Spec, error) {
		return spec.Spec{Config: file, ConfigPath: "/config.yaml"}, nil
	})
	wanted, err := load.Build(template.Caller{Client: config.Client{Name: "ci"}}, api.CreateRequest{
		Env: map[string]string{"A": "b"}, Resources: api.Resources{Pids: 5}, Network: api.NetworkRequest{Mode: api.ModeIsolated},
		Secrets: []api.SecretRequest{{Env: "MINE", Value: "v", Hosts: []string{"a.test"}}},
	})
	if err != nil || wanted.Config.Network.Mode != allowlist.Isolated {
		t.Fatalf("got %+v, %v", wanted, err)
	}
	if got := wanted.ForSetup().Config; !reflect.DeepEqual(got, file) {
		t.Errorf("the setup runs with %+v", got)
	}
}
