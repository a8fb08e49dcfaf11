// Command chart packs the Helm chart for `make dist`, so that it asks for that version's images.
// It needs no helm, and the same files always give the same bytes.
package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/semver"

	"sallyport/internal/image"
	"sallyport/internal/version"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: chart VERSION CHART_DIR OUT_DIR")
	}
	archive, err := pack(os.DirFS(args[1]), args[0])
	if err != nil {
		return err
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err = w.Write(archive)
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(args[2], "sallyport-chart-"+version.Tag(args[0])+".tgz"), zipped.Bytes(), 0o644)
}

func pack(chart fs.FS, release string) ([]byte, error) {
	var files []image.Entry
	err := fs.WalkDir(chart, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := fs.ReadFile(chart, name)
		if err == nil && name == "Chart.yaml" {
			data, err = withVersion(data, release)
		}
		files = append(files, image.File("sallyport/"+name, 0o644, data))
		return err
	})
	if err != nil {
		return nil, err
	}
	return image.Tar(files...)
}

// withVersion gives an untagged build the chart version 0.0.0, since Helm takes only a semantic one.
func withVersion(chartFile []byte, release string) ([]byte, error) {
	fields := map[string]any{}
	if err := yaml.Unmarshal(chartFile, &fields); err != nil {
		return nil, err
	}
	fields["appVersion"], fields["version"] = version.Tag(release), "0.0.0"
	if strings.Contains(release, ".") { // not a commit's hash that is all digits
		fields["version"] = cmp.Or(semver.Canonical("v"+strings.TrimPrefix(release, "v")), "v0.0.0")[1:]
	}
	return yaml.Marshal(fields)
}
