package account

import (
	"os"
	"slices"
	"testing"
)

func TestDeclaredVolumes(t *testing.T) {
	points := []string{"/", "/plain", "/twice", "/twice", "/led", "/under/led", "/host"}
	s := System{Root: t.TempDir(), Mounts: func() ([]string, error) { return points, nil }}
	for _, dir := range append(points, "/unmounted") {
		must(t, os.MkdirAll(s.underRoot(dir), 0o755))
	}
	must(t, os.Symlink("/led", s.underRoot("/link")))
	must(t, os.Symlink("under", s.underRoot("/above")))

	volumes, err := s.DeclaredVolumes([]string{"a:/plain", "b:/twice", "c:/led", "d:/under/led", "e:/unmounted"}, []string{"/plain", "/host", "/link", "/above"})
	must(t, err)
	if len(volumes) != 1 || !slices.Equal(volumes, []Volume{{"a", "/plain", volumes[0].MountID}}) || volumes[0].MountID == "" {
		t.Errorf("got %q", volumes)
	}
}
