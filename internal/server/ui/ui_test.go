package ui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func request(method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func TestEveryReplyCarriesTheSafetyHeaders(t *testing.T) {
	for _, c := range []struct {
		method, path string
		status       int
	}{
		{"GET", "/", 200}, {"HEAD", "/js/main.js", 200}, {"POST", "/", 405}, {"GET", "/js", 404}, {"GET", "/js/", 404},
		{"GET", "/../ui.go", 404}, {"GET", "/tsconfig.json", 404},
	} {
		w := request(c.method, c.path)
		if w.Code != c.status {
			t.Errorf("%s %s: got status %d, want %d", c.method, c.path, w.Code, c.status)
		}
		csp := w.Header().Get("Content-Security-Policy")
		if !strings.Contains(csp, "default-src 'none'") || !strings.Contains(csp, "frame-ancestors 'none'") ||
			strings.Contains(csp, "unsafe") || w.Header().Get("Referrer-Policy") != "no-referrer" ||
			w.Header().Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s %s: got headers %v", c.method, c.path, w.Header())
		}
	}
}

func TestEveryFileHasATypeAndRefersOnlyToItsNeighbours(t *testing.T) {
	reference := regexp.MustCompile(`(?:} from |src=|href=)"([^"#]+)"|url\(([^)]+)\)`)
	references := 0
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		w := request(http.MethodGet, strings.TrimPrefix(name, "static"))
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" {
			t.Errorf("%s: got status %d and headers %v", name, w.Code, w.Header())
		}
		for _, m := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			references++
			target := m[1] + m[2]
			if _, err := fs.Stat(static, path.Join(path.Dir(name), target)); err != nil || path.IsAbs(target) {
				t.Errorf("%s refers to %s, which is not a relative path to an embedded file", name, target)
			}
		}
		return nil
	})
	if err != nil || references == 0 {
		t.Fatalf("found %d references: %v", references, err)
	}
}
