package imageconfig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/runtime"
)

const password = "hunter2"

// mockRegistry gives documents by digest, to whoever has a token for the password.
type mockRegistry struct {
	host      string
	documents map[digest.Digest]string
	requests  atomic.Int32
	down      atomic.Bool
}

func newRegistry(t *testing.T, private bool) *mockRegistry {
	r := &mockRegistry{documents: map[digest.Digest]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		document, found := r.documents[digest.Digest(path.Base(req.URL.Path))]
		_, given, _ := req.BasicAuth()
		switch {
		case r.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case req.URL.Path == "/token" && given == password:
			fmt.Fprint(w, `{"token": "granted"}`)
		case private && req.Header.Get("Authorization") != "Bearer granted":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+req.Host+`/token",service="mock"`)
			http.Error(w, `{"errors": [{"code": "DENIED", "message": "not `+given+`"}]}`, http.StatusUnauthorized)
		case !found || !strings.HasPrefix(req.URL.Path, "/v2/team/app/"):
			http.NotFound(w, req)
		default:
			w.Header().Set("Content-Type", ocispec.MediaTypeImageManifest)
			w.Header().Set("Content-Length", strconv.Itoa(len(document)))
			fmt.Fprint(w, document)
		}
	}))
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	return r
}

func (r *mockRegistry) add(format string, args ...any) digest.Digest {
	document := fmt.Sprintf(format, args...)
	r.documents[digest.FromString(document)] = document
	return digest.FromString(document)
}

func (r *mockRegistry) addImage(user string) (manifest, config digest.Digest) {
	config = r.add(`{"config": {"User": %q, "Entrypoint": ["tini", "--"], "Cmd": ["serve"], "WorkingDir": "/app"}}`, user)
	return r.add(`{"config": {"digest": %q}}`, config), config
}

func settingsOf(user string) runtime.Image {
	return runtime.Image{Entrypoint: []string{"tini", "--"}, Cmd: []string{"serve"}, User: user, WorkingDir: "/app"}
}

func (r *mockRegistry) plan(template string) runtime.Plan {
	return runtime.Plan{Image: r.host + "/team/app:1", Pod: runtime.Pod{Template: template}}
}

func pulled(id digest.Digest) string { return "mirror.test/app@" + id.String() }

func TestSettingsAreThoseOfTheImageThatRuns(t *testing.T) {
	r := newRegistry(t, false)
	old, oldConfig := r.addImage("old")
	arm, _ := r.addImage("arm")
	windows, _ := r.addImage("windows")
	index := r.add(`{"manifests": [{"digest": %q}, {"digest": %[1]q, "platform": {"os": "windows", "architecture": "riscv64"}},
		{"digest": %q, "platform": {"os": "linux", "architecture": "s390x"}}, {"digest": %q, "platform": {"os": "linux", "architecture": "riscv64"}}]}`, windows, old, arm)
	var f Finder
	for name, c := range map[string]struct {
		template string
		imageID  string
		user     string
	}{
		"pulled":                  {"", pulled(old), "old"},
		"loaded":                  {"", oldConfig.String(), "old"},
		"another under the tag":   {"", pulled(arm), "arm"},
		"a selected architecture": {`{"spec": {"nodeSelector": {"kubernetes.io/arch": "riscv64"}}}`, pulled(index), "arm"},
		"not the launcher's":      {"", pulled(index), "old"},
	} {
		if got, note, err := f.Find(t.Context(), r.plan(c.template), c.imageID, nil); !reflect.DeepEqual(got, settingsOf(c.user)) || note != "" || err != nil {
			t.Errorf("%s: got %+v, %q, %v", name, got, note, err)
		}
	}
}

func TestConfiguredSettingsAreForOneImage(t *testing.T) {
	p := runtime.Plan{Image: "app", Pod: runtime.Pod{Images: []runtime.ImageSettings{
		{Name: "app:2", User: "other"},
		{Name: "docker.io/library/app:latest", Entrypoint: []string{"tini", "--"}, Command: []string{"serve"}, User: "app", WorkingDir: "/app"},
	}}}
	if got, ok := Configured(p); !reflect.DeepEqual(got, settingsOf("app")) || !ok {
		t.Errorf("got %+v, %t", got, ok)
	}
	p.Image = "app:3"
	if got, ok := Configured(p); ok {
		t.Errorf("another tag has %+v", got)
	}
}

func TestPullSecrets(t *testing.T) {
	r := newRegistry(t, true)
	manifest, _ := r.addImage("app")
	login := func(host, password string) string {
		return fmt.Sprintf(`{"auths": {%q: {"username": "me", "password": %q}}}`, host, password)
	}
	stored := map[string]string{
		"right": login("https://"+r.host+"/v1/", password), "wrong": login(r.host, password+"0"), "elsewhere": login("other.test", password),
		"damaged": `{"auths": {"` + r.host + `": {"auth": "` + password + `"}}}`,
	}
	secrets := func(_ context.Context, name string) (*corev1.Secret, error) {
		if stored[name] == "" {
			return nil, errors.New("forbidden")
		}
		return &corev1.Secret{Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(stored[name])}}, nil
	}
	for names, want := range map[string]string{
		"right": "", "hidden damaged wrong right": "",
		"wrong": "401 Unauthorized", "elsewhere": "401 Unauthorized", "hidden": "secret hidden: forbidden", "damaged": "no valid .dockerconfigjson",
	} {
		template := `{"spec": {"imagePullSecrets": [{"name": "` + strings.ReplaceAll(names, " ", `"}, {"name": "`) + `"}]}}`
		got, said, err := new(Finder).Find(t.Context(), r.plan(template), pulled(manifest), secrets)
		if err != nil || (got.User == "app") != (want == "") || (said == "") != (want == "") || !strings.Contains(said, want) || strings.Contains(said, password) {
			t.Errorf("%s: got %+v, %q, %v", names, got, said, err)
		}
	}
}

func TestUnknownSettingsAreANote(t *testing.T) {
	r := newRegistry(t, false)
	forged, missing := digest.FromString("the node's"), digest.FromString("missing")
	r.documents[forged] = `{"config": {"Entrypoint": ["forged"]}}`
	huge := r.add(`{"config": {"User": "%s"}}`, strings.Repeat("a", maxDocument))
	for _, c := range []struct {
		want    string
		plan    runtime.Plan
		imageID string
	}{
		{"not found", r.plan(""), pulled(missing)},
		{"not an image's", r.plan(""), pulled(r.add(`{"config": {"digest": "../../other"}}`))},
		{"for no Linux node", r.plan(""), pulled(r.add(`{"manifests": []}`))},
		{"not found", r.plan(""), "docker.io/library/import-2026-01-01@" + missing.String()},
		{"does not match", r.plan(""), forged.String()},
		{"over 4 MiB", r.plan(""), huge.String()},
		{"no digest", r.plan(""), ""},
		{"in no registry", runtime.Plan{Image: "localhost/app:1"}, "localhost/app@" + missing.String()},
	} {
		got, note, err := new(Finder).Find(t.Context(), c.plan, c.imageID, nil)
		said := fmt.Sprint(note, err)
		if err != nil || !reflect.DeepEqual(got, runtime.Image{}) ||
			!strings.Contains(said, c.want) || !strings.Contains(said, "sandbox.kubernetes.images") {
			t.Errorf("want %q, got %+v, %q, %v", c.want, got, note, err)
		}
	}
}

func TestAStartThatFailedDoesNotFailTheNext(t *testing.T) {
	r := newRegistry(t, false)
	manifest, _ := r.addImage("app")
	var f Finder
	for _, down := range []bool{true, false} {
		r.down.Store(down)
		if got, note, err := f.Find(t.Context(), r.plan(""), pulled(manifest), nil); note != "" || (err != nil) != down || (got.User == "app") == down {
			t.Errorf("down: %t, got %+v, %v", down, got, err)
		}
	}
}

func TestRedirectsLeaveARegistryOnlyWithTLS(t *testing.T) {
	other := newRegistry(t, false)
	_, config := other.addImage("app")
	secure := httptest.NewUnstartedServer(http.NotFoundHandler())
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	for to, want := range map[string]string{"http://" + other.host: "without TLS", "": "too often", secure.URL: "certificate"} {
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, to+req.URL.Path, http.StatusTemporaryRedirect)
		}))
		_, note, _ := new(Finder).Find(t.Context(), runtime.Plan{Image: front.Listener.Addr().String() + "/team/app:1"}, config.String(), nil)
		front.Close()
		if !strings.Contains(note, want) || other.requests.Load() != 0 {
			t.Errorf("to %q: got %q, and the other port has had %d requests", to, note, other.requests.Load())
		}
	}
}

func TestManyStartsAskOnce(t *testing.T) {
	r := newRegistry(t, false)
	_, config := r.addImage("app")
	var f Finder
	var starts sync.WaitGroup
	for range 50 {
		starts.Go(func() { _, _, _ = f.Find(t.Context(), r.plan(""), config.String(), nil) })
		starts.Go(func() { _, _, _ = f.Find(t.Context(), r.plan(""), digest.FromString("missing").String(), nil) })
	}
	starts.Wait()
	if n := r.requests.Load(); n != 2 {
		t.Errorf("the registry got %d requests for two images", n)
	}
}
