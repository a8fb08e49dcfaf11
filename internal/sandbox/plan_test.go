package sandbox

import (
	"fmt"
	"strings"
	"testing"

	"sallyport/internal/config"
	"sallyport/internal/control"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
)

func TestPlanHoldsNoCredential(t *testing.T) {
	value, err := secret.NewValue("hunter2-secret")
	if err != nil {
		t.Fatal(err)
	}
	c := config.Default().Sandbox
	c.Secrets = []secret.Secret{{Env: "TOKEN", Value: value}}
	c.Network.UpstreamProxy, c.Network.Uplink = "http://me:hunter2-proxy@proxy.test:3128", "the-uplink"
	plan := planFor("box", "instance", "hunter2-token", spec.Spec{Config: c}, control.WiringFor(c.Network.Settings))
	if text := fmt.Sprintf("%#v", plan); strings.Contains(text, "hunter2") || plan.Uplink != "the-uplink" {
		t.Errorf("the plan is %s", text)
	}
}
