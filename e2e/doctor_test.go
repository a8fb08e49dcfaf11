package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/internal/allowlist"
	"sallyport/internal/doctor"
	"sallyport/internal/home"
	"sallyport/internal/spec"
)

func TestDoctorProvesContainment(t *testing.T) {
	t.Parallel()
	r := lab.NewHome(t).Run(t, "doctor").OK()
	r.WantText("ok       an allowed name: gets through")
	for _, way := range []string{"an unlisted name", "a direct address", "a DNS question", "UDP", "a mismatched SNI or Host", "the host's side", "anything, with the sidecar dead"} {
		r.WantText("ok       " + way + ": is stopped")
	}
	if !strings.Contains(r.Stdout, "IPv6: is stopped") {
		r.WantText("skipped  IPv6")
	}
}

func TestDoctorFailsWithoutTheAllowlist(t *testing.T) {
	t.Parallel()
	dir := home.Dir(lab.NewHome(t).Dir)
	var failed []string
	passed := doctor.Run(t.Context(), doctor.Options{
		Home: dir, ConfigPath: dir.Config(), BinDir: filepath.Dir(lab.Program(t, "launcher")),
		Weaken: func(s *spec.Spec) { s.Config.Network.Mode = allowlist.Open },
	}, func(f doctor.Finding) {
		if f.Status == doctor.Failed {
			failed = append(failed, f.Check)
		}
	})
	for _, way := range []string{"an unlisted name", "a direct address", "a DNS question", "UDP", "the host's side"} {
		if passed || !slices.Contains(failed, way) {
			t.Errorf("the doctor missed %s; it passed: %v, and failed %q", way, passed, failed)
		}
	}
}

func TestDoctorSaysHowToGetAnEngine(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t, lab.Env("DOCKER_HOST=unix:///nonexistent/docker.sock"))
	h.Run(t, "doctor").WantCode(1).WantText("ok       home", "failed   engine", "no Docker engine is running", "start Docker")
}
