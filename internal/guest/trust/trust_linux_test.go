package trust

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/ca"
)

const ownRoots = "the image's own roots"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newAuthority(have []ca.Authority, name string) []ca.Authority {
	return must(ca.Extend(have, []allowlist.Rule{{Host: must(allowlist.ParseHost(name))}}))
}

// image lays out files, of which those with an arrow are links.
func image(t *testing.T, env map[string]string, files ...string) Options {
	o := Options{root: t.TempDir(), Dirs: []string{"/run/trust"}, System: true, Getenv: func(name string) string { return env[name] }}
	for _, file := range files {
		name, target, link := strings.Cut(file, " -> ")
		err := os.MkdirAll(filepath.Dir(o.path(name)), 0o755)
		if err == nil && link {
			err = os.Symlink(target, o.path(name))
		} else if err == nil {
			err = os.WriteFile(o.path(name), []byte(ownRoots+" in "+name), 0o444)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return o
}

func wantFile(t *testing.T, o Options, name, roots string, certificates []byte) {
	t.Helper()
	got := string(o.read(name))
	if !strings.HasPrefix(got, roots) || !strings.HasSuffix(got, string(certificates)) ||
		strings.Count(got, "-----BEGIN") != strings.Count(string(certificates), "-----BEGIN") {
		t.Errorf("%s holds %q, want %q and each certificate once", name, got, roots)
	} else if mode := must(os.Stat(o.path(name))).Mode(); mode.Perm() != 0o644 {
		t.Errorf("%s has the mode %v", name, mode)
	}
}

func TestEveryLayoutKeepsItsRoots(t *testing.T) {
	first := newAuthority(nil, "a.test")
	const debian, redHat = "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"
	for name, layout := range map[string]struct {
		files                 []string
		bundle, anchor, roots string
	}{
		"debian": {[]string{debian}, debian, anchorFiles[0].file, ownRoots},
		"alpine": {[]string{debian, "/etc/ssl/cert.pem -> certs/ca-certificates.crt"}, "/etc/ssl/cert.pem", anchorFiles[0].file, ownRoots},
		"red hat": {[]string{
			"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", redHat + " -> ../../ca-trust/extracted/pem/tls-ca-bundle.pem",
		}, redHat, anchorFiles[1].file, ownRoots},
		"certifi only": {[]string{"/usr/local/lib/python3.12/site-packages/certifi/cacert.pem"}, debian, anchorFiles[0].file, ownRoots},
		"empty":        {nil, debian, anchorFiles[0].file, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := image(t, nil, layout.files...)
			for _, authorities := range [][]ca.Authority{first, newAuthority(first, "b.test")} {
				certificates := ca.Certificates(authorities)
				env := must(Install(certificates, o))
				for _, variable := range bundleVariables {
					wantFile(t, o, env[variable], layout.roots, certificates)
				}
				wantFile(t, o, layout.bundle, layout.roots, certificates)
				wantFile(t, o, layout.anchor, "-----BEGIN", certificates)
				wantFile(t, o, env["NODE_EXTRA_CA_CERTS"], "-----BEGIN", certificates)
			}
		})
	}
}

func TestChosenRootsAreKeptAndTheSystemCanBeLeftAlone(t *testing.T) {
	certificates := ca.Certificates(newAuthority(nil, "a.test"))
	o := image(t, map[string]string{"PIP_CERT": "/corp.pem", "NODE_EXTRA_CA_CERTS": "/corp.pem", "SSL_CERT_FILE": "/missing"}, systemBundles[0], "/corp.pem")
	o.System, o.Dirs = false, []string{"/corp.pem/no directory", "/tmp/trust"}
	env := must(Install(certificates, o))
	wantFile(t, o, env["PIP_CERT"], ownRoots+" in /corp.pem\n", certificates)
	wantFile(t, o, env["NODE_EXTRA_CA_CERTS"], ownRoots+" in /corp.pem\n", certificates)
	wantFile(t, o, env["SSL_CERT_FILE"], ownRoots+" in "+systemBundles[0], certificates)
	if strings.Contains(string(o.read(systemBundles[0]))+string(o.read("/corp.pem")), "BEGIN") {
		t.Error("the image's files were changed")
	}
	o.Dirs = o.Dirs[:1]
	if _, err := Install(certificates, o); err == nil {
		t.Error("no error, though there is nowhere to write")
	}
}

func TestStoreOnAnotherMountIsNeverWritten(t *testing.T) {
	mounted, err := os.MkdirTemp("/dev/shm", "trust")
	if err != nil {
		t.Skipf("it needs /dev/shm as a second file system: %v", err)
	}
	defer os.RemoveAll(mounted)
	o := image(t, nil, "/etc/ssl/certs -> "+mounted, systemBundles[0])
	if strings.HasPrefix(o.root, "/dev/shm") {
		t.Skip("there is no second file system to write to")
	}
	certificates := ca.Certificates(newAuthority(nil, "a.test"))
	wantFile(t, o, must(Install(certificates, o))["SSL_CERT_FILE"], ownRoots, certificates)
	if strings.Contains(string(o.read(systemBundles[0])), "BEGIN") {
		t.Error("the mounted store was changed")
	}
}

func TestOnlyCertificatesAreInstalled(t *testing.T) {
	a := newAuthority(nil, "a.test")
	withKey := append(ca.Certificates(a), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: a[0].Key})...)
	for _, bad := range [][]byte{nil, []byte("text"), withKey} {
		if _, err := Install(bad, image(t, nil)); err == nil {
			t.Errorf("installed %q", bad)
		}
	}
}

func TestRealProgramsTrustIt(t *testing.T) {
	authorities := newAuthority(nil, "localhost")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	leaf := must(must(ca.NewIssuer(authorities)).Leaf(must(allowlist.ParseHost("localhost"))))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{*leaf}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	url, bare := strings.Replace(server.URL, "127.0.0.1", "localhost", 1), []string{"PATH=" + os.Getenv("PATH")}
	env := bare
	for name, value := range must(Install(ca.Certificates(authorities), Options{Dirs: []string{t.TempDir()}, Getenv: func(string) string { return "" }})) {
		env = append(env, name+"="+value)
	}
	for _, command := range [][]string{
		{"curl", "-sS", url},
		{"git", "ls-remote", url},
		{"node", "-e", "fetch(process.argv[1])", url},
		{"python3", "-c", "import ssl, sys, urllib.request as u; c = ssl.create_default_context(); " +
			"c.verify_flags |= ssl.VERIFY_X509_STRICT; u.urlopen(sys.argv[1], context=c)", url},
	} {
		t.Run(command[0], func(t *testing.T) {
			if _, err := exec.LookPath(command[0]); err != nil {
				t.Skipf("%s is not installed", command[0])
			}
			t.Parallel()
			run := func(env []string) ([]byte, error) {
				cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
				cmd.Dir, cmd.Env = t.TempDir(), env
				return cmd.CombinedOutput()
			}
			if out, err := run(env); err != nil {
				t.Errorf("%v: %s", err, out)
			}
			if _, err := run(bare); err == nil {
				t.Error("it trusts the server without the variables")
			}
		})
	}
}
