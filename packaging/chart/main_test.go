package main

import (
	"archive/tar"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestPackedChartAsksForItsOwnImages(t *testing.T) {
	const source = "../../deploy/sallyport"
	for release, want := range map[string]struct{ Version, Tag string }{
		"v1.2.3": {"1.2.3", "v1.2.3"}, "1.2.3+b.4": {"1.2.3", "1.2.3_b.4"}, "v1.2.3-4-gabc-dirty": {"1.2.3-4-gabc-dirty", "v1.2.3-4-gabc-dirty"},
		"dev": {"0.0.0", "dev"}, "1234567": {"0.0.0", "1234567"}, "12e4567": {"0.0.0", "12e4567"}, "2026.01.02": {"0.0.0", "2026.01.02"},
	} {
		dir := t.TempDir()
		check(t, run([]string{release, source, dir}))
		file, err := os.Open(filepath.Join(dir, "sallyport-chart-"+want.Tag+".tgz"))
		check(t, err)
		defer file.Close()
		unzipped, err := gzip.NewReader(file)
		check(t, err)

		var chart map[string]any
		archive := tar.NewReader(unzipped)
		check(t, fs.WalkDir(os.DirFS(source), ".", func(name string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() {
				return err
			}
			header, err := archive.Next()
			if err != nil || header.Name != "sallyport/"+name {
				t.Fatalf("in place of %s: %v, %v", name, header, err)
			}
			if name == "Chart.yaml" {
				return yaml.NewDecoder(archive).Decode(&chart)
			}
			return nil
		}))
		if chart["version"] != want.Version || chart["appVersion"] != want.Tag || chart["name"] != "sallyport" {
			t.Errorf("%s: got %v, want %v", release, chart, want)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
