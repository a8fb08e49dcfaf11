package setup

import (
	"os"
	"path/filepath"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
)

const certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"

func mountOf(t *testing.T, content, target string) config.Mount {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Mount{HostPath: path, ContainerPath: target, ReadOnly: true}
}

func TestOnlyWhatShapesTheResultIsInTheRecipe(t *testing.T) {
	base := config.Sandbox{Setup: []string{"a", "$TOKEN"}}
	for name, c := range map[string]struct {
		edit    func(*config.Sandbox)
		matters bool
	}{
		"commands": {func(c *config.Sandbox) { c.Setup = []string{"a $TOKEN"} }, true},
		"variable": {func(c *config.Sandbox) { c.Environment = map[string]string{"MIRROR": "x"} }, true},
		"proxy":    {func(c *config.Sandbox) { c.Network.UpstreamProxy = "http://proxy.test" }, true},
		"roots":    {func(c *config.Sandbox) { c.Mounts = []config.Mount{mountOf(t, certificate, "/etc/ssl/cert.pem")} }, true},
		"named":    {func(c *config.Sandbox) { c.Secrets = []secret.Secret{{Env: "TOKEN"}} }, true},
		"HOME":     {func(c *config.Sandbox) { c.Environment = map[string]string{"HOME": "/home/me"} }, false},
		"mode":     {func(c *config.Sandbox) { c.Network.Mode = allowlist.Open }, false},
		"secret":   {func(c *config.Sandbox) { c.Secrets = []secret.Secret{{Env: "KEY"}} }, false},
		"mount":    {func(c *config.Sandbox) { c.Mounts = []config.Mount{mountOf(t, certificate, "/data")} }, false},
	} {
		edited := base
		if c.edit(&edited); (recipeOf(edited) != recipeOf(base)) != c.matters {
			t.Errorf("%s: want a new image to be %v", name, c.matters)
		}
	}
}

func TestTheSetupsSandboxGetsNothingOfTheProject(t *testing.T) {
	roots, clients := mountOf(t, certificate, "/roots"), mountOf(t, certificate, "/etc/ssl/clients")
	clients.Within = "/"
	got := specFor(spec.Spec{
		Client: "ci", SSHAgent: "/agent", CopyOf: "/project", Agent: "claude", Ports: []spec.Port{{Sandbox: 80}},
		Config: config.Sandbox{
			Setup: []string{"fetch ${TOKEN} $API_KEY_FILE"}, Secrets: []secret.Secret{{Env: "API_KEY"}, {Env: "TOKEN"}},
			Environment: map[string]string{"CA": "/roots"},
			Mounts: []config.Mount{
				roots, clients, {HostPath: t.TempDir(), ContainerPath: "/etc/ssl/dir", ReadOnly: true},
				mountOf(t, certificate+"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n", "/etc/ssl/pair"),
			},
		},
	}, "base")
	c := got.Config
	if got.Client+got.SSHAgent+got.CopyOf+got.Agent != "" || got.Ports != nil || c.Setup != nil ||
		len(c.Secrets) != 1 || c.Secrets[0].Env != "TOKEN" || len(c.Mounts) != 1 || c.Mounts[0].HostPath != roots.HostPath {
		t.Errorf("it is made from %+v", got)
	}
}
