package servers

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// Readme is the one file, README, on the branch main of a new repository.
const Readme = "a repository of the lab\n"

// gitPath splits a path into a repository's name and the rest.
var gitPath = regexp.MustCompile(`^/?([\w/-]+\.git)(/[\w/-]*)?$`)

var creatingRepository sync.Mutex

// repository returns the directory of the named repository on the origin at
// local. It is made on first use, and anyone may push to it.
func (w *world) repository(local net.Addr, name string) (string, error) {
	dir := filepath.Join(os.TempDir(), "git", w.hostAt(local), name)
	creatingRepository.Lock()
	defer creatingRepository.Unlock()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	seed := exec.Command("sh", "-ec", `git init --quiet --bare --template= --initial-branch=main "$0"
		git -C "$0" config http.receivepack true
		git -C "$0" fast-import --quiet`, dir)
	seed.Stdin = strings.NewReader(fmt.Sprintf("commit refs/heads/main\ncommitter Lab <lab@lab.test> 0 +0000\ndata 6\nfirst\n"+
		"M 644 inline README\ndata %d\n%s\n", len(Readme), Readme))
	if out, err := seed.CombinedOutput(); err != nil {
		return "", fmt.Errorf("create %s: %w: %s", dir, err, out)
	}
	return dir, nil
}

// serveGit speaks git's smart HTTP protocol, through git's own backend.
func (w *world) serveGit(rw http.ResponseWriter, r *http.Request, name, rest string) {
	dir, err := w.repository(localAddr(r), name)
	if err != nil {
		http.Error(rw, err.Error(), http.StatusInternalServerError)
		return
	}
	body, err := io.ReadAll(r.Body) // CGI takes no chunked body
	if err != nil {
		http.Error(rw, err.Error(), http.StatusBadRequest)
		return
	}
	r = r.Clone(r.Context())
	r.URL.Path, r.Body, r.ContentLength, r.TransferEncoding = rest, io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	backend := cgi.Handler{
		Path: "/usr/bin/git", Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	backend.ServeHTTP(rw, r)
}
