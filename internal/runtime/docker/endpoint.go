package docker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	clidocker "github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"

	"sallyport/internal/runtime/mount"
)

const defaultHost = "unix:///var/run/docker.sock"

// Endpoint says how to reach an engine.
type Endpoint struct {
	// Host is a unix, tcp or ssh URL. Equal strings mean the same engine.
	Host string
	// TLS is used for a tcp Host if it is set.
	TLS *TLSFiles
	// ConfigDir is the Docker CLI's directory, which holds registry credentials.
	ConfigDir string

	podman bool   // it was named as Podman's
	sshKey string // the identity for an ssh Host, if not ssh's own choice
}

// TLSFiles names the PEM files for a TLS connection. Any may be empty.
type TLSFiles struct {
	CA, Cert, Key string
	SkipVerify    bool
}

// ResolveEndpoint finds the engine: DOCKER_HOST, else the context in DOCKER_CONTEXT, else
// CONTAINER_HOST, else Docker's current context, else one of the usual sockets. Among
// those it prefers the hosts in inUse, where the home has sandboxes.
func ResolveEndpoint(inUse ...string) (Endpoint, error) {
	dir := os.Getenv("DOCKER_CONFIG")
	if home, err := os.UserHomeDir(); dir == "" && err == nil {
		dir = filepath.Join(home, ".docker")
	}
	if dir != "" {
		var err error
		if dir, err = filepath.Abs(dir); err != nil {
			return Endpoint{}, err
		}
	}
	name := os.Getenv("DOCKER_CONTEXT")
	switch {
	case os.Getenv("DOCKER_HOST") != "" || name == "default":
		return environmentEndpoint(dir)
	case name != "":
	case os.Getenv("CONTAINER_HOST") != "":
		return podmanEndpoint(dir)
	default:
		cli, err := readCLIConfig(dir)
		if err != nil {
			return Endpoint{}, err
		}
		name = cli.CurrentContext
	}
	if name == "" || name == "default" {
		return Endpoint{Host: "unix://" + discover(inUse), ConfigDir: dir}, nil
	}
	return contextEndpoint(dir, name)
}

func podmanEndpoint(configDir string) (Endpoint, error) {
	e := Endpoint{Host: os.Getenv("CONTAINER_HOST"), ConfigDir: configDir, podman: true, sshKey: os.Getenv("CONTAINER_SSHKEY")}
	if path, ok := strings.CutPrefix(e.Host, "unix:"); ok { // Podman takes any number of slashes
		e.Host = "unix:///" + strings.TrimLeft(path, "/")
	}
	err := e.normalize()
	if err == nil && e.sshKey != "" {
		e.sshKey, err = filepath.Abs(e.sshKey)
	}
	if err != nil {
		return Endpoint{}, fmt.Errorf("CONTAINER_HOST: %w", err)
	}
	return e, nil
}

func environmentEndpoint(configDir string) (Endpoint, error) {
	e := Endpoint{Host: cmp.Or(os.Getenv("DOCKER_HOST"), defaultHost), ConfigDir: configDir}
	verify := os.Getenv("DOCKER_TLS_VERIFY") != ""
	if verify || os.Getenv("DOCKER_TLS") != "" {
		dir, err := filepath.Abs(cmp.Or(os.Getenv("DOCKER_CERT_PATH"), configDir))
		if err != nil {
			return Endpoint{}, err
		}
		e.TLS = tlsFilesIn(dir, !verify)
		if verify {
			// Named even if missing, so that the system's roots never stand in for it.
			e.TLS.CA = filepath.Join(dir, "ca.pem")
		}
	}
	if err := e.normalize(); err != nil {
		return Endpoint{}, fmt.Errorf("DOCKER_HOST: %w", err)
	}
	return e, nil
}

func contextEndpoint(configDir, name string) (Endpoint, error) {
	endpointType := store.EndpointTypeGetter(clidocker.DockerEndpoint, func() any { return new(clidocker.EndpointMeta) })
	contexts := store.New(filepath.Join(configDir, "contexts"), store.NewConfig(nil, endpointType))
	metadata, err := contexts.GetMetadata(name)
	if configDir == "" || errors.Is(err, fs.ErrNotExist) {
		return Endpoint{}, fmt.Errorf("the Docker context %q does not exist; choose one from `docker context ls`", name)
	}
	if err != nil {
		return Endpoint{}, fmt.Errorf("cannot read the Docker context %q: %w", name, err)
	}
	engine, _ := clidocker.EndpointFromContext(metadata) // normalize refuses a missing one
	e := Endpoint{Host: engine.Host, ConfigDir: configDir}
	files := tlsFilesIn(filepath.Join(contexts.GetStorageInfo(name).TLSPath, clidocker.DockerEndpoint), engine.SkipTLSVerify)
	if *files != (TLSFiles{}) {
		e.TLS = files
	}
	if err := e.normalize(); err != nil {
		return Endpoint{}, fmt.Errorf("the Docker context %q: %w", name, err)
	}
	return e, nil
}

func tlsFilesIn(dir string, skipVerify bool) *TLSFiles {
	find := func(name string) string {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
		return path
	}
	return &TLSFiles{CA: find("ca.pem"), Cert: find("cert.pem"), Key: find("key.pem"), SkipVerify: skipVerify}
}

// normalize fills in what the Docker CLI lets a host leave out.
func (e *Endpoint) normalize() error {
	host := strings.TrimSpace(e.Host)
	if host != "" && !strings.Contains(host, "://") {
		host = "tcp://" + host
	}
	if path, ok := strings.CutPrefix(host, "unix://"); ok {
		e.Host, e.TLS = defaultHost, nil
		if path == "" {
			return nil
		}
		path, err := filepath.Abs(path)
		e.Host = "unix://" + path
		return err
	}
	u, err := url.Parse(host)
	switch {
	case err == nil && u.Scheme == "tcp" && u.User == nil:
		port := "2375"
		if e.TLS != nil {
			port = "2376"
		}
		u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), port))
	case err == nil && u.Scheme == "ssh" && u.Hostname() != "":
		if _, ok := u.User.Password(); ok {
			return errors.New("an ssh address cannot hold a password; use a key")
		}
		e.TLS = nil
	default:
		// The value is not quoted, in case it holds a password.
		return errors.New("not an engine's address; write unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST")
	}
	e.Host = strings.TrimSuffix(u.String(), "/")
	return nil
}

// socket returns the path of the engine's unix socket, or "".
func (e Endpoint) socket() string {
	if path, ok := strings.CutPrefix(e.Host, "unix://"); ok {
		return path
	}
	return ""
}

// brand is the engine's, as far as the endpoint shows it.
func (e Endpoint) brand() brand {
	if e.podman || isPodmanSocket(e.socket()) {
		return podman
	}
	return docker
}

// brand is the name of a kind of engine, for messages.
type brand string

const (
	docker brand = "Docker"
	podman brand = "Podman"
)

func (b brand) command() string { return strings.ToLower(string(b)) }

// remote reports whether the engine is on another machine, with other files.
func (e Endpoint) remote() bool {
	u, err := url.Parse(e.Host)
	if err != nil || u.Scheme != "tcp" {
		return e.socket() == ""
	}
	addr, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() != "localhost" && (err != nil || !addr.IsLoopback())
}

// Protected lists the files on this machine that give control of the engine.
func (e Endpoint) Protected() []mount.Protected {
	paths := []mount.Protected{{Path: e.socket(), What: "the " + string(e.brand()) + " socket"}, {Path: e.sshKey, What: "the key to the engine"}}
	if e.TLS != nil {
		paths[1].Path = e.TLS.Key
	}
	return paths
}
