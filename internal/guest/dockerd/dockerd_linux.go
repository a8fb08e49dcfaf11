package dockerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/proc"
)

const (
	socket  = "/var/run/docker.sock"
	dataDir = "/var/lib/docker"
	runDir  = "/run/docker"
	logFile = "/var/log/dockerd.log"
)

// Start returns once the engine answers, and every user may use it. root says how root's commands run.
func Start(root proc.Attr) error {
	root.Path, root.Dir = root.Path+":/usr/local/sbin:/usr/sbin:/sbin", "/"
	if root.Find("dockerd") == "" {
		return errors.New("the image has no dockerd; use one that has, such as docker:dind or Debian with the package docker.io, or leave out --docker")
	}
	// Its layers need a file system that can lie under an overlay, and no state of an earlier run may be left.
	for _, dir := range []string{dataDir, runDir} {
		if err := errors.Join(os.MkdirAll(dir, 0o755), unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=0711")); err != nil {
			return fmt.Errorf("mounting a tmpfs at %s: %w", dir, err)
		}
	}
	if err := os.MkdirAll("/var/log", 0o755); err != nil {
		return err
	}
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_TRUNC|os.O_RDWR|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	r := runner{root, log}
	if err := r.route(); err != nil {
		return err
	}
	engine, err := r.start("dockerd", "--iptables=false", "--ip6tables=false", "--pidfile="+runDir+"/dockerd.pid")
	if err != nil {
		return err
	}
	version, err := awaitVersion(engine)
	if err != nil {
		return r.withLog(err)
	}
	if err := checkFrames(version); err != nil {
		return err
	}
	return os.Chmod(socket, 0o666) // root in the sandbox is no boundary
}

// runner starts root's programs, with their output in the log.
type runner struct {
	proc.Attr
	log *os.File
}

func (r runner) start(args ...string) (*proc.Process, error) {
	r.Setenv(map[string]string{"PATH": r.Path})
	return proc.Start(r.Attr, proc.Spec{Args: args, Output: [2]*os.File{r.log, r.log}})
}

// withLog adds the end of the log, where a program says why it gave up.
func (r runner) withLog(err error) error {
	const shown = 600
	size, _ := r.log.Seek(0, io.SeekEnd) // else the start will do
	tail, _ := io.ReadAll(io.NewSectionReader(r.log, max(size-shown, 0), shown))
	text := strings.TrimSpace(string(tail))
	return fmt.Errorf("%w; its last output was: %s", err, text[strings.LastIndex(text, "\n")+1:])
}

// awaitVersion asks the engine for its version until it answers or ends.
func awaitVersion(engine *proc.Process) (string, error) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	for deadline := time.Now().Add(agentproto.DockerTimeout); time.Now().Before(deadline); {
		if reply, err := client.Get("http://docker/version"); err == nil {
			var about struct{ Version string }
			err = json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&about)
			if errors.Join(err, reply.Body.Close()) == nil && reply.StatusCode == http.StatusOK {
				return about.Version, nil
			}
		}
		select {
		case <-engine.Exited():
			return "", fmt.Errorf("dockerd ended with code %d", engine.Wait())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return "", fmt.Errorf("dockerd did not answer within %v", agentproto.DockerTimeout)
}
