package docker

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/registry"
)

// setDockerEnv sets the variables in env, clears Docker's others, and uses dir
// as DOCKER_CONFIG.
func setDockerEnv(t *testing.T, dir, env string) {
	for _, name := range []string{"HOST", "CONTEXT", "TLS", "TLS_VERIFY", "CERT_PATH"} {
		t.Setenv("DOCKER_"+name, "")
	}
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("CONTAINER_HOST", "")
	t.Setenv("CONTAINER_SSHKEY", "")
	emptyMachine(t)
	for pair := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("DOCKER_"+name, value)
	}
}

func TestResolveEndpoint(t *testing.T) {
	dir := t.TempDir()
	for name, host := range map[string]string{"current": "unix:///current.sock", "secure": "tcp://engine.test"} {
		id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
		write(t, filepath.Join(dir, "contexts/meta", id, "meta.json"), `{"Endpoints":{"docker":{"Host":"`+host+`"}}}`)
		write(t, filepath.Join(dir, "contexts/tls", id, "docker/ca.pem"), "")
	}
	write(t, filepath.Join(dir, "config.json"), `{"currentContext":"current"}`)

	for env, want := range map[string]string{
		"":                                    "unix:///current.sock",
		"CONTEXT=default":                     defaultHost,
		"CONTEXT=secure":                      "tcp://engine.test:2376",
		"CONTEXT=secure HOST=unix:///a.sock":  "unix:///a.sock",
		"HOST=engine.test":                    "tcp://engine.test:2375",
		"HOST=tcp://engine.test TLS_VERIFY=1": "tcp://engine.test:2376",
		"HOST=tcp://[::1]:99/":                "tcp://[::1]:99",
		"HOST=ssh://me@engine.test:2222":      "ssh://me@engine.test:2222",
	} {
		setDockerEnv(t, dir, env)
		e, err := ResolveEndpoint()
		must(t, err)
		equal(t, env, e.Host, want)
		equal(t, env+": TLS", e.TLS != nil, strings.HasSuffix(want, ":2376"))
		equal(t, env+": remote", e.remote(), strings.Contains(want, "engine.test"))
	}
	for env, want := range map[string]string{
		"CONTEXT=typo":                 `context "typo" does not exist`,
		"HOST=npipe:////./pipe/x":      "DOCKER_HOST: not an engine's address",
		"HOST=ssh://me:pw@engine.test": "cannot hold a password",
	} {
		setDockerEnv(t, dir, env)
		_, err := ResolveEndpoint()
		wantError(t, err, want)
	}

}

func TestTLSEngineIsVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(newFakeEngine(t))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	certs, host := t.TempDir(), "tcp://"+server.Listener.Addr().String()
	setDockerEnv(t, t.TempDir(), "TLS_VERIFY=1 HOST="+host+" CERT_PATH="+certs)
	e, err := ResolveEndpoint()
	must(t, err)
	wantError(t, Ping(t.Context(), e), "cannot load the TLS files")
	wantError(t, Ping(t.Context(), Endpoint{Host: host, TLS: &TLSFiles{}}), "cannot reach the Docker engine", "certificate")

	write(t, filepath.Join(certs, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	must(t, Ping(t.Context(), e))
}

func TestOwnCallsIgnoreProxyVariables(t *testing.T) {
	// A process reads these variables once, so the test needs one of its own.
	const proxy = "http://127.0.0.1:1"
	if os.Getenv("HTTP_PROXY") != proxy {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "HTTP_PROXY="+proxy, "NO_PROXY=", "no_proxy=")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	// A proxied request would name its destination in the request line.
	f := newFakeEngine(t)
	f.on("GET /containers/json", func(w http.ResponseWriter, req *http.Request) {
		equal(t, "host in the request line", req.URL.Host, "")
		f.mux.ServeHTTP(w, req)
	})
	_, err := newRuntime(t, f.endpoint).List(t.Context())
	must(t, err)
}

func TestNoEngineIsOneMessageEverywhere(t *testing.T) {
	r := newRig(t)
	e := Endpoint{Host: "unix://" + filepath.Join(shortTempDir(t), "none.sock")}
	ctx, rt := t.Context(), newRuntime(t, e)
	want := Ping(ctx, e)
	wantError(t, want, "no Docker engine is running at "+e.Host, "start Docker")

	_, create := rt.Create(ctx, r.plan, nil)
	_, control := rt.Control(ctx, "x")
	_, wait := rt.Wait(ctx, "x")
	_, list := rt.List(ctx)
	for i, err := range []error{create, control, wait, list, rt.Relink(ctx, r.plan), rt.Unlink(ctx, "x"), rt.Remove(ctx, "x")} {
		equal(t, fmt.Sprint("method ", i), err, want)
	}
}

func TestNoPermissionNamesTheFix(t *testing.T) {
	f := newFakeEngine(t)
	must(t, os.Chmod(f.endpoint.socket(), 0))
	err := Ping(t.Context(), f.endpoint)
	if os.Geteuid() == 0 { // root is never refused, so supply what others get
		err = f.endpoint.unreachable(&net.OpError{Op: "dial", Err: os.NewSyscallError("connect", syscall.EACCES)})
	}
	wantError(t, err, "no permission to use the Docker socket "+f.endpoint.socket(), "usermod")
}

// The remote command is split by a shell, as sshd would have it.
func TestSSHArguments(t *testing.T) {
	onPath(t, "ssh", `while [ $# -gt 1 ]; do printf '%s ' "$1" >&2; shift; done; eval "set -- $1"; printf '<%s>' "$@" >&2; exit 255`)
	wantError(t, Ping(t.Context(), Endpoint{Host: "ssh://me@engine.test:2222/run/it's%20$a.sock"}),
		`: -l me -p 2222 -o ConnectTimeout=30 -T -- engine.test <docker><--host=unix:///run/it's $a.sock><system><dial-stdio> (exit status 255)`)
}

func TestContextKeyIsProtected(t *testing.T) {
	dir, id := t.TempDir(), fmt.Sprintf("%x", sha256.Sum256([]byte("secure")))
	key := filepath.Join(dir, "contexts/tls", id, "docker/key.pem")
	write(t, filepath.Join(dir, "contexts/meta", id, "meta.json"), `{"Endpoints":{"docker":{"Host":"tcp://engine.test"}}}`)
	write(t, key, "")
	setDockerEnv(t, dir, "CONTEXT=secure")
	e, err := ResolveEndpoint()
	must(t, err)
	equal(t, "the key", e.Protected()[1].Path, key)
}

func TestDamagedLoginStopsOnlyItsOwnUse(t *testing.T) {
	dir := t.TempDir()
	setDockerEnv(t, dir, "")
	write(t, filepath.Join(dir, "config.json"), `{"auths":{"a.test":{"auth":"?"},"b.test":{"auth":"bWU6cHc="}}}`)
	_, err := ResolveEndpoint()
	must(t, err)
	_, err = registryAuth(t.Context(), dir, "a.test")
	wantError(t, err, "the stored login for a.test is damaged")
	want, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: "me", Password: "pw", ServerAddress: "b.test"})
	must(t, err)
	for range 100 { // the library decodes the logins in a map's random order
		got, err := registryAuth(t.Context(), dir, "b.test")
		must(t, err)
		equal(t, "the other login", got, want)
	}

	for _, text := range []string{`{"auths":{"a.test":{}},"currentContext":1}`, `{"auths":{"a.test":{}}`} {
		write(t, filepath.Join(dir, "config.json"), text)
		_, err = ResolveEndpoint()
		wantError(t, err, "cannot read Docker's configuration")
	}
}

func TestSSHCarriesCallsAndReportsFailure(t *testing.T) {
	e := Endpoint{Host: "ssh://engine.test"}
	onPath(t, "ssh", `read -r request; printf 'HTTP/1.1 200 OK\r\nApi-Version: 1.41\r\n\r\n'; exec cat >/dev/null`)
	must(t, Ping(t.Context(), e))
	onPath(t, "ssh", `echo 'Permission denied (publickey).' >&2; exit 255`)
	wantError(t, Ping(t.Context(), e), "ssh://engine.test: Permission denied (publickey).", "check that ssh logs in")
}
