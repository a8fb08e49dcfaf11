// Package lab is the closed world of the end-to-end tests: an internal Docker
// network that holds a resolver and origins of its own, and helpers that run
// the real launcher against them. Nothing sent there can reach a real host.
//
// A test package calls Main from TestMain. A test then takes a Home to run the
// launcher in and a Host for each name it needs, and may run in parallel.
package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"sallyport/e2e/lab/servers"
)

// Names on the engine.
var (
	// Network is the lab's Docker network, the uplink of every Home.
	Network = "sallyport-lab" + servers.Suffix
	// Prefix starts the name of every container that a Home's launcher makes.
	Prefix = "sallylab" + servers.Suffix + "-"
	// Label marks what the lab makes itself. Its value is the lab's directory.
	Label = "sallyport.lab" + servers.Suffix
)

// ErrNoEngine means that this machine cannot hold a lab.
var ErrNoEngine = errors.New("the lab needs a Docker engine on this machine's own Linux kernel")

// Lab is an open lab. An engine has room for one, since its subnet is fixed, and
// for a second that servers.SecondVar selects.
type Lab struct {
	dir    string // holds the programs, the CA and the homes
	socket string // the engine's
	image  string // the sandbox image
	closed bool   // it is MainClosed's, and has no engine
	close  func() error
}

// Open builds the programs and the sandbox image, waits for any other lab to
// close, clears what a crashed one left, and starts the servers.
func Open() (*Lab, error) {
	socket, err := engineSocket()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("/tmp", Prefix) // not $TMPDIR: a socket's path must be short
	if err != nil {
		return nil, err
	}
	l := &Lab{dir: dir, socket: socket}
	if err := l.build(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	lock, err := takeLock()
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	l.close = sync.OnceValue(func() error { return errors.Join(l.clear(), os.RemoveAll(dir), lock.Close()) })
	if err := l.start(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Close stops the homes' daemons and removes the lab's containers, network and files.
func (l *Lab) Close() error { return l.close() }

// Launcher returns the path of the launcher that the lab built.
func (l *Lab) Launcher() string { return l.program("launcher") }

func (l *Lab) program(name string) string { return filepath.Join(l.dir, "bin", name) }

// Events returns everything that has reached the servers.
func (l *Lab) Events() (events []servers.Event, err error) {
	err = control(http.MethodGet, "/events", &events)
	return events, err
}

func (l *Lab) caFile() string { return filepath.Join(l.dir, "ca.pem") }

var engineSocket = sync.OnceValues(func() (string, error) {
	if _, err := docker("version"); err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoEngine, err)
	}
	endpoint, err := docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
	if err != nil {
		return "", err
	}
	socket, local := strings.CutPrefix(endpoint, "unix://")
	if !local || runtime.GOOS != "linux" {
		return "", fmt.Errorf("%w, not %s", ErrNoEngine, endpoint)
	}
	return socket, nil
})

func (l *Lab) build() error {
	if err := os.Chmod(l.dir, 0o755); err != nil { // some tests run the launcher as another user
		return err
	}
	root, err := output("go", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return err
	}
	_, err = output("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w",
		"-o", filepath.Join(l.dir, "bin")+"/", "sallyport/cmd/...", "sallyport/e2e/lab/cmd/servers", "sallyport/e2e/lab/cmd/browser",
		"sallyport/e2e/lab/cmd/fetch")
	if err != nil {
		return err
	}
	l.image, err = output(filepath.Join(root, "docker", "sandbox", "build.sh"))
	return err
}

// takeLock waits until no other lab is open. Closing the file gives way to the next.
func takeLock() (*os.File, error) {
	path := "/tmp/" + Network + ".lock"
	file, err := os.Open(path) // O_CREATE is refused on another user's file in /tmp
	if errors.Is(err, os.ErrNotExist) {
		file, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	}
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return file, nil
	}
	fmt.Fprintln(os.Stderr, "lab: waiting for another lab to close")
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return file, nil
}

func (l *Lab) start() error {
	if err := l.clear(); err != nil {
		return err
	}
	label := Label + "=" + l.dir
	_, err := docker("network", "create", "--internal", "--label", label, "--subnet", servers.Subnet.String(),
		"--ip-range", servers.Containers.String(), "--gateway", servers.HostSide.String(), Network)
	if err != nil {
		return err
	}
	container, err := docker("run", "--detach", "--pull", "never", "--name", Network, "--label", label,
		"--network", Network, "--ip", servers.Main.String(), "--read-only", "--tmpfs", "/tmp", "--env", servers.SecondVar,
		"--volume", l.program("servers")+":/servers:ro",
		"--cap-drop", "ALL", "--cap-add", "NET_ADMIN", "--cap-add", "NET_RAW", "--cap-add", "NET_BIND_SERVICE",
		l.image, "/servers")
	if err != nil {
		return err
	}

	var ca []byte
	if !poll(func() bool { ca, err = request(http.MethodGet, "/ca.pem"); return err == nil }) {
		logs, _ := output("sh", "-c", `docker logs "$0" 2>&1`, container)
		return fmt.Errorf("the lab's servers did not start: %w\n%s", err, logs)
	}
	return os.WriteFile(l.caFile(), ca, 0o644)
}

// clear removes every trace of a lab, this one or one that crashed. The caller holds the lock.
func (l *Lab) clear() error {
	mine := "label=" + Label
	dirs, err := docker("network", "ls", "--filter", mine, "--format", `{{.Label "`+Label+`"}}`)
	if err != nil {
		return err
	}
	for dir := range strings.FieldsSeq(dirs) {
		if ours, _ := filepath.Match("/tmp/"+Prefix+"*", dir); !ours {
			continue
		}
		// Daemons go first, or they would replace the sidecars that are removed next.
		homes, _ := filepath.Glob(filepath.Join(dir, "*", homeName))
		for _, home := range homes {
			_, _ = output("env", "SALLYPORT_HOME="+home, l.Launcher(), "stop") // there may be none to stop
		}
		if dir != l.dir {
			_ = os.RemoveAll(dir) // it may be another user's
		}
	}
	return errors.Join(
		removeAll("container", "label=sallyport.home", "name=^"+Prefix),
		removeAll("container", mine),
		removeAll("network", mine),
		removeAll("volume", mine),
		removeAll("image", mine),
	)
}

// The zero Transport uses no proxy, whatever the environment says.
var controlClient = &http.Client{Transport: &http.Transport{}, Timeout: 10 * time.Second}

func request(method, path string) ([]byte, error) {
	req, err := http.NewRequest(method, fmt.Sprintf("http://%s:%d%s", servers.Main, servers.ControlPort, path), nil)
	if err != nil {
		return nil, err
	}
	resp, err := controlClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, body)
	}
	return body, err
}

// control calls the servers' control API and decodes its reply.
func control(method, path string, reply any) error {
	body, err := request(method, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, reply)
}
