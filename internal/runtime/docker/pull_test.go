package docker

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/docker/docker/api/types/registry"

	"sallyport/internal/runtime"
)

func TestMissingImageIsPulled(t *testing.T) {
	const name, task = "registry.test/team/app:1", "pulling registry.test/team/app:1"
	r := newRig(t)
	r.plan.Image = name
	write(t, filepath.Join(r.endpoint.ConfigDir, "config.json"), `{"auths":{"registry.test":{"auth":"bWU6cHc="}}}`)
	r.on("POST /images/create", func(w http.ResponseWriter, req *http.Request) {
		auth, err := registry.DecodeAuthConfig(req.Header.Get(registry.AuthHeader))
		r.check(err)
		equal(t, "credentials", *auth, registry.AuthConfig{Username: "me", Password: "pw", ServerAddress: "registry.test"})
		r.with(func() { r.images[req.FormValue("fromImage")+":"+req.FormValue("tag")] = nil })
		reply(`{"id":"a","status":"Downloading","progressDetail":{"current":10,"total":100}}
			{"id":"b","status":"Downloading","progressDetail":{"current":5,"total":50}}
			{"id":"a","status":"Download complete"}
			{"id":"a","status":"Extracting","progressDetail":{"current":1,"total":100}}
			{"id":"b","status":"Pull complete"}`)(w, req)
	})
	r.mustCreate()
	equal(t, "progress", r.progress, []runtime.Progress{
		{Task: task}, {Task: task, Done: 10, Total: 100}, {Task: task, Done: 15, Total: 150},
		{Task: task, Done: 105, Total: 150}, {Task: task, Done: 150, Total: 150},
	})
}

func TestFailedPullIsOneMessage(t *testing.T) {
	r := newRig(t)
	r.plan.Image = "absent"
	r.failOn("POST /images/create", http.StatusNotFound, "pull access denied")
	r.wantCreateError("the image absent is not on the engine and cannot be pulled: pull access denied; check its name")
	r.on("POST /images/create", reply(`{"status":"Pulling"} {"errorDetail":{"message":"no space"}}`))
	r.wantCreateError("cannot be pulled: no space")
	r.on("POST /images/create", reply(`{"status":"Pul`))
	r.wantCreateError("cannot be pulled: unexpected EOF")
	r.plan.Image = proxyRepository + ":0123456789ab"
	r.wantCreateError("is never pulled")
	r.plan.Image = "../containers/x"
	r.wantCreateError("is not an image's name")
	r.wantContainers()
}

func TestRegistryCredentials(t *testing.T) {
	onPath(t, "docker-credential-fake", `case $(cat) in
		a.test) echo '{"Username":"helped","Secret":"s"}';;
		token.test) echo '{"Username":"<token>","Secret":"t"}';;
		broken.test) echo hunter2; exit 3;;
		*) echo 'credentials not found in native keychain'; exit 1;; esac`)
	const stored = `"auths":{"https://index.docker.io/v1/":{"auth":"aHViOnA6dw=="},"https://a.test/v2/":{"auth":"bWU6cHc="}}`
	dir := t.TempDir()
	for _, c := range []struct {
		config, domain string
		want           registry.AuthConfig
	}{
		{stored, "docker.io", registry.AuthConfig{Username: "hub", Password: "p:w", ServerAddress: hubServer}},
		{stored, "a.test", registry.AuthConfig{Username: "me", Password: "pw", ServerAddress: "a.test"}},
		{stored, "a.test:5000", registry.AuthConfig{}},
		{stored + `,"credsStore":"none","credHelpers":{"a.test":"fake"}`, "a.test", registry.AuthConfig{Username: "helped", Password: "s", ServerAddress: "a.test"}},
		{`"credsStore":"fake"`, "token.test", registry.AuthConfig{IdentityToken: "t", ServerAddress: "token.test"}},
		{`"credsStore":"fake"`, "other.test", registry.AuthConfig{}},
	} {
		write(t, filepath.Join(dir, "config.json"), "{"+c.config+"}")
		encoded, err := registryAuth(t.Context(), dir, c.domain)
		must(t, err)
		got, err := registry.DecodeAuthConfig(encoded)
		must(t, err)
		equal(t, c.domain, *got, c.want)
	}
	_, err := registryAuth(t.Context(), dir, "broken.test")
	if err == nil || err.Error() != "docker-credential-fake failed: exit status 3" {
		t.Errorf("a broken helper gave %v", err)
	}
}
