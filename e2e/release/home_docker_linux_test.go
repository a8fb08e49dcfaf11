package release

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/release/shape"
)

// TestStoredDockerHome opens a home whose sandbox ran on Docker. Only writing it takes an engine:
// a sandbox of an engine that is out of reach must be kept and described.
func TestStoredDockerHome(t *testing.T) {
	t.Parallel()
	const archive, file = "home-docker.tar.gz", "home-docker.txt"
	if *onDocker {
		writeDockerHome(t, archive)
	} else if *record != "" {
		content, err := os.ReadFile(filepath.Join(*record, archive))
		lab.Check(t, err)
		pin(t, file, openDockerHome(t, string(content)))
	}
	for _, release := range releases(t) {
		wantNoBreaks(t, release, file, openDockerHome(t, readFile(t, release, archive)))
	}
}

func writeDockerHome(t *testing.T, archive string) {
	u := newUser(t)
	// A sandbox is stored with its engine's address, so that too goes by way of here.
	env := u.home.Command(t).Env
	engine := env[slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "DOCKER_HOST=") })]
	lab.Check(t, os.Symlink(strings.TrimPrefix(engine, "DOCKER_HOST=unix://"), filepath.Join(u.home.Dir, "docker.sock")))
	u.serve(append([]lab.Option{lab.Env("DOCKER_HOST=unix://" + here + "home/docker.sock")}, storedDaemon...)...)
	u.home.WriteFile(t, "user.yaml", "sandbox: {network: {allow_domains: [allowed.test, revoked.test]}}")
	h := history{u, u.admin.dial("GET /v1/events")}
	u.startOwn("box", "--image", lab.Image(t), "-u", "1000:1000", "-v", "/usr/share:/data:ro")
	u.ok("allow box granted.test")
	u.ok("allow --for always box always.test")
	u.ok("revoke box revoked.test")
	h.end("box")
	u.pack(archive)
}

func openDockerHome(t *testing.T, archive string) shape.Facts {
	u := unpack(t, archive)
	u.serve(storedDaemon...)
	u.findSandboxes()
	return u.facts
}
