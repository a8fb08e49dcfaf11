package slow

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

const lfsFile = "a large file\n"

// strictForge has one SHA-256 repository that takes options and signed pushes, and one LFS file.
// It asks for credentials only when the push itself comes.
func strictForge(t *testing.T) (h lab.Host, lfsUploads *atomic.Int32) {
	dir, name, lfsUploads := t.TempDir(), lab.Unique("forge")+".test", new(atomic.Int32)
	setUp := exec.Command("sh", "-ec", `git init -q --bare --object-format=sha256 -b main acme/app.git; cd acme/app.git
		git config http.receivepack true; git config receive.advertisePushOptions true; git config receive.certNonceSeed seed`)
	setUp.Dir = dir
	lab.Check(t, setUp.Run())
	backend := cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
	return lab.Serve(t, name, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, token, _ := r.BasicAuth(); {
		case strings.HasSuffix(r.URL.Path, "/git-receive-pack") && (token == "" || strings.Contains(token, "sallyport")):
			w.Header().Set("WWW-Authenticate", "Basic realm=forge")
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/objects/batch"):
			var batch struct {
				Operation string
				Objects   []map[string]any
			}
			if json.NewDecoder(r.Body).Decode(&batch) != nil || batch.Operation != "download" {
				lfsUploads.Add(1)
				return
			}
			batch.Objects[0]["actions"] = map[string]any{"download": map[string]string{"href": fmt.Sprintf("https://%s/acme/app.git/info/lfs/file", name)}}
			w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			_ = json.NewEncoder(w).Encode(map[string]any{"objects": batch.Objects})
		case strings.HasSuffix(r.URL.Path, "/lfs/file"):
			_, _ = io.WriteString(w, lfsFile)
		default:
			backend.ServeHTTP(w, r)
		}
	})), lfsUploads
}

func TestSignedPushWithOptionsIsAskedAboutOnce(t *testing.T) {
	t.Parallel()
	forge, _ := strictForge(t)
	p := newPusher(t, forge, []string{"main", "ask"}, nil)
	p.sh(`rm -rf .git; git init -q --object-format=sha256 -b main
		git remote add origin https://%s/acme/app.git; git config credential.helper '!f() { echo username=x; echo password=$TOKEN; }; f'
		ssh-keygen -qt ed25519 -N '' -f /tmp/key; git config gpg.format ssh; git config user.signingkey /tmp/key
		commit one; git push --signed origin main`, forge).OK()
	p.attend()
	push := p.approve("commit two; git push --signed -o merge_request.create origin main")
	if !slices.Equal(push.Options, []string{"merge_request.create"}) || len(push.Commits) != 1 || push.Commits[0].ID != p.id("main") || !strings.Contains(fmt.Sprint(push.Notes), "signed") {
		t.Errorf("the prompt shows %+v", push)
	}
	p.sh("git ls-remote origin main").WantText(p.id("main"))
	if n := len(slices.DeleteFunc(forge.Events(t), func(e servers.Event) bool { return !strings.HasSuffix(e.Detail, "/git-receive-pack") })); n != 4 {
		t.Errorf("the forge got %d pushes, want each of two without credentials and with", n)
	}
}

func TestLFSDownloadsAndDoesNotUpload(t *testing.T) {
	t.Parallel()
	forge, uploads := strictForge(t)
	p := newPusher(t, forge, []string{"**"}, lab.HostPrograms(t, "git", "git-lfs"))
	p.sh(`printf %q >/tmp/file; git lfs pointer --file /tmp/file | git lfs smudge`, lfsFile).WantStdout(lfsFile)
	p.sh(`git lfs install --local; git lfs track '*.bin'; echo private >a.bin; commit one; git lfs push origin HEAD`).WantFailure().WantText("Sallyport: LFS uploads are closed")
	if uploads.Load() > 0 {
		t.Error("the forge was asked for an upload")
	}
}
