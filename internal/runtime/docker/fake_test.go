package docker

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/pkg/stdcopy"
)

// fakeEngine is as much of Docker's API 1.41 as the runtime uses. A container's
// ID is its name.
type fakeEngine struct {
	t        *testing.T
	endpoint Endpoint
	mux      *http.ServeMux

	mu         sync.Mutex
	info       system.Info
	version    types.Version
	images     map[string]*container.Config
	networks   []network.Summary
	volumes    map[string]*fakeVolume
	containers map[string]*fakeContainer
	created    map[string]container.CreateRequest // also those since removed
	loaded     []byte
	calls      []string // "METHOD /path"
	overrides  map[string]http.HandlerFunc
}

type fakeVolume struct {
	options map[string]string
	files   []string // in the order written
}

type fakeContainer struct {
	container.CreateRequest
	state   string
	started time.Time
}

// shortTempDir is a directory whose path leaves room for a socket's name.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "sp")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func newFakeEngine(t *testing.T) *fakeEngine {
	socket := filepath.Join(shortTempDir(t), "engine.sock")
	f := &fakeEngine{
		t: t, endpoint: Endpoint{Host: "unix://" + socket}, mux: http.NewServeMux(),
		info:       system.Info{OSType: "linux", Architecture: "x86_64", NCPU: 2, CPUCfsQuota: true, MemoryLimit: true, SwapLimit: true, PidsLimit: true},
		images:     map[string]*container.Config{"app": {Entrypoint: []string{"init"}, Cmd: []string{"serve"}, User: "gem", WorkingDir: "/srv"}},
		volumes:    map[string]*fakeVolume{},
		containers: map[string]*fakeContainer{},
		created:    map[string]container.CreateRequest{},
		overrides:  map[string]http.HandlerFunc{},
	}
	f.routeShared()
	f.routeContainers()
	listener, err := net.Listen("unix", socket)
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: f}}
	server.Start()
	t.Cleanup(server.Close)
	return f
}

func (f *fakeEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Api-Version", "1.41")
	if r.URL.Path == "/_ping" {
		return
	}
	var ok bool
	if r.URL.Path, ok = strings.CutPrefix(r.URL.Path, "/v1.41"); !ok {
		refuse(w, http.StatusBadRequest, "client version is too new")
		return
	}
	call := r.Method + " " + r.URL.Path
	var override http.HandlerFunc
	f.with(func() { f.calls, override = append(f.calls, call), f.overrides[call] })
	if override != nil {
		override(w, r)
		return
	}
	f.mux.ServeHTTP(w, r)
}

// with gives access to the engine's state.
func (f *fakeEngine) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// on replaces the handler of one call. It may pass the call on to f.mux.
func (f *fakeEngine) on(call string, h http.HandlerFunc) { f.with(func() { f.overrides[call] = h }) }

func (f *fakeEngine) failOn(call string, status int, message string) {
	f.on(call, func(w http.ResponseWriter, _ *http.Request) { refuse(w, status, message) })
}

func (f *fakeEngine) count(call string) (n int) {
	f.with(func() {
		for _, c := range f.calls {
			if c == call {
				n++
			}
		}
	})
	return n
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": message})
}

type refusal struct {
	status  int
	message string
}

var notFound = refusal{http.StatusNotFound, "no such object"}

// route adds a handler that runs with the lock held, and returns a refusal, raw
// bytes or a value for JSON.
func (f *fakeEngine) route(pattern string, h func(r *http.Request, body []byte) any) {
	f.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		f.with(func() {
			switch reply := h(r, body).(type) {
			case refusal:
				refuse(w, reply.status, reply.message)
			case []byte:
				_, _ = w.Write(reply)
			default:
				_ = json.NewEncoder(w).Encode(reply)
			}
		})
	})
}

func (f *fakeEngine) check(err error) {
	if err != nil {
		f.t.Errorf("fake engine: %v", err)
	}
}

func (f *fakeEngine) untar(data []byte) (names []string, files map[string][]byte) {
	files = map[string][]byte{}
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := r.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				f.check(err)
			}
			return names, files
		}
		names = append(names, header.Name)
		files[header.Name], err = io.ReadAll(r)
		f.check(err)
	}
}

func (f *fakeEngine) routeShared() {
	f.route("GET /info", func(*http.Request, []byte) any { return f.info })
	f.route("GET /version", func(*http.Request, []byte) any { return f.version })
	f.route("GET /images/{name...}", func(r *http.Request, _ []byte) any {
		if config, ok := f.images[strings.TrimSuffix(r.PathValue("name"), "/json")]; ok {
			return map[string]any{"Id": "id of " + r.PathValue("name"), "Config": config}
		}
		return notFound
	})
	f.route("POST /images/{name}/tag", func(*http.Request, []byte) any { return nil })
	f.route("POST /images/load", func(_ *http.Request, body []byte) any {
		var manifest []struct{ RepoTags []string }
		_, files := f.untar(body)
		f.check(json.Unmarshal(files["manifest.json"], &manifest))
		f.loaded, f.images[manifest[0].RepoTags[0]] = body, nil
		return map[string]string{"stream": "Loaded"}
	})
	f.route("GET /volumes/{name}", func(r *http.Request, _ []byte) any {
		if v, ok := f.volumes[r.PathValue("name")]; ok {
			return volume.Volume{Driver: "local", Options: v.options}
		}
		return notFound
	})
	f.route("GET /volumes", func(*http.Request, []byte) any { return volume.ListResponse{} })
	f.route("GET /networks", func(*http.Request, []byte) any { return f.networks })
	f.route("GET /networks/{name}", func(r *http.Request, _ []byte) any {
		if i := slices.IndexFunc(f.networks, func(n network.Summary) bool { return n.Name == r.PathValue("name") }); i >= 0 {
			return f.networks[i]
		}
		return notFound
	})
	f.route("POST /networks/create", func(_ *http.Request, body []byte) any {
		n := network.Summary{ID: "ours", Created: time.Now()}
		f.check(json.Unmarshal(body, &n))
		f.networks = append(f.networks, n)
		return n
	})
	f.route("DELETE /networks/{id}", func(r *http.Request, _ []byte) any {
		f.networks = slices.DeleteFunc(f.networks, func(n network.Summary) bool { return n.ID == r.PathValue("id") })
		return nil
	})
}

func (f *fakeEngine) routeContainers() {
	f.route("POST /containers/create", func(r *http.Request, body []byte) any {
		name, c := r.FormValue("name"), &fakeContainer{state: container.StateCreated}
		f.check(json.Unmarshal(body, &c.CreateRequest))
		if _, ok := f.images[c.Image]; !ok {
			return notFound
		}
		if f.containers[name] != nil {
			return refusal{http.StatusConflict, "the name is in use"}
		}
		for _, name := range c.volumes() {
			if f.volumes[name] == nil {
				f.volumes[name] = &fakeVolume{}
			}
		}
		f.containers[name], f.created[name] = c, c.CreateRequest
		return container.CreateResponse{ID: name}
	})
	f.route("GET /containers/json", func(r *http.Request, _ []byte) any {
		match, err := filters.FromJSON(r.FormValue("filters"))
		f.check(err)
		var list []container.Summary
		for id, c := range f.containers {
			if match.MatchKVList("label", c.Labels) {
				list = append(list, container.Summary{ID: id, Labels: c.Labels, State: c.state})
				list[len(list)-1].HostConfig.NetworkMode = string(c.HostConfig.NetworkMode)
			}
		}
		return list
	})
	onContainer := func(method, action string, h func(id string, c *fakeContainer, body []byte) any) {
		f.route(method+" /containers/{id}"+action, func(r *http.Request, body []byte) any {
			if c := f.containers[r.PathValue("id")]; c != nil {
				return h(r.PathValue("id"), c, body)
			}
			return notFound
		})
	}
	onContainer("POST", "/start", func(_ string, c *fakeContainer, _ []byte) any {
		if strings.HasSuffix(c.Entrypoint[0], "/current/sandbox-agent") && !slices.Contains(f.agentVolume(c).files, agentLink) {
			return refusal{http.StatusBadRequest, "no such file"}
		}
		for _, joined := range []string{c.HostConfig.NetworkMode.ConnectedContainer(), c.HostConfig.IpcMode.Container()} {
			if other := f.containers[joined]; joined != "" && (other == nil || other.state != container.StateRunning) {
				return refusal{http.StatusConflict, "cannot join a container that is not running"}
			}
		}
		c.state, c.started = container.StateRunning, time.Now()
		return nil
	})
	onContainer("GET", "/json", func(_ string, c *fakeContainer, _ []byte) any {
		state := container.State{Running: c.state == container.StateRunning, StartedAt: c.started.Format(time.RFC3339Nano)}
		return container.ContainerJSONBase{HostConfig: c.HostConfig, State: &state}
	})
	f.mux.HandleFunc("POST /containers/{id}/attach", f.attached(frame(stdcopy.Stdout, "ready\n")))
	stop := func(_ string, c *fakeContainer, _ []byte) any {
		c.state = container.StateExited
		return container.WaitResponse{}
	}
	onContainer("POST", "/wait", stop)
	onContainer("POST", "/kill", stop)
	onContainer("DELETE", "", func(id string, _ *fakeContainer, _ []byte) any { delete(f.containers, id); return nil })
	onContainer("GET", "/logs", func(id string, _ *fakeContainer, _ []byte) any { return frame(stdcopy.Stderr, "said by "+id+"\n") })
	onContainer("PUT", "/archive", func(_ string, c *fakeContainer, body []byte) any {
		f.agentVolume(c).files, _ = f.untar(body)
		return nil
	})
	f.mux.HandleFunc("HEAD /containers/{id}/archive", func(w http.ResponseWriter, r *http.Request) {
		f.with(func() {
			w.Header().Set("X-Docker-Container-Path-Stat", "e30=") // {}
			if !slices.Contains(f.agentVolume(f.containers[r.PathValue("id")]).files, agentLink) {
				w.WriteHeader(http.StatusNotFound)
			}
		})
	})
}

// attached answers an attach with output, and then ends it.
func (f *fakeEngine) attached(output []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if f.check(err); err == nil {
			_, _ = conn.Write(append([]byte("HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"), output...))
			_ = conn.Close()
		}
	}
}

func (f *fakeEngine) agentVolume(c *fakeContainer) *fakeVolume {
	names := c.volumes()
	return f.volumes[names[slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "sallyport-agent-") })]]
}

func (c *fakeContainer) volumes() (names []string) {
	for _, m := range c.HostConfig.Mounts {
		if m.VolumeOptions != nil {
			names = append(names, m.Source)
		}
	}
	for _, bind := range c.HostConfig.Binds {
		if name, _, _ := strings.Cut(bind, ":"); !filepath.IsAbs(name) {
			names = append(names, name)
		}
	}
	return names
}

func frame(kind stdcopy.StdType, payload string) []byte {
	return fmt.Appendf(nil, "%c\x00\x00\x00%s%s", kind, []byte{0, byte(len(payload) >> 16), byte(len(payload) >> 8), byte(len(payload))}, payload)
}
