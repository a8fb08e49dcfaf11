package sdk

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
)

// standIn writes a program that runs a line of shell.
func standIn(t *testing.T, path, line string) {
	t.Helper()
	lab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lab.Check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+line+"\n"), 0o755))
}

func TestUvUsesTheIndexOfPip(t *testing.T) {
	lab.Need(t, python.System)
	dir := t.TempDir()
	standIn(t, filepath.Join(dir, "uv/bin/uv"), `printf %s "$UV_DEFAULT_INDEX"`)
	lab.Check(t, os.Mkdir(filepath.Join(dir, "pip"), 0o755))
	lab.Check(t, os.WriteFile(filepath.Join(dir, "pip/pip.conf"), []byte("[global]\nindex-url = https://file.test\n"), 0o644))
	for variable, want := range map[string]string{
		"PIP_INDEX_URL=":                   "https://file.test",
		"PIP_INDEX_URL=https://pip.test":   "https://pip.test",
		"UV_DEFAULT_INDEX=https://uv.test": "https://uv.test",
	} {
		cmd := exec.Command("bash", "-euc", `. "$0"; mkdir -p "$cache"; ln -sfn "$HOME/uv" "$cache/uv-$uv_version"; uv`, lab.SourceFile(t, "scripts/python/uv.sh"))
		cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + dir, "XDG_CONFIG_HOME=" + dir, variable}
		if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("with %s, uv gets %q, %v; want %s", variable, got, err, want)
		}
	}
}

func TestDistFailsIfAWheelCannotBeBuilt(t *testing.T) {
	root := t.TempDir()
	dist, err := os.ReadFile(lab.SourceFile(t, "packaging/dist.sh"))
	lab.Check(t, err)
	standIn(t, filepath.Join(root, "bin/go"), "")
	standIn(t, filepath.Join(root, "packaging/stage.sh"), `mkdir "$2"`)
	standIn(t, filepath.Join(root, "packaging/wheel.sh"), `exit "$STATUS"`)
	lab.Check(t, os.WriteFile(filepath.Join(root, "packaging/dist.sh"), dist, 0o644))
	for _, status := range []string{"0", "1", "3"} {
		cmd := exec.Command("bash", filepath.Join(root, "packaging/dist.sh"), "v1.2.3", t.TempDir(), "darwin/arm64")
		cmd.Env = []string{"PATH=" + filepath.Join(root, "bin") + ":/usr/bin:/bin", "STATUS=" + status}
		output, err := cmd.CombinedOutput()
		if (err != nil) != (status == "1") || strings.Contains(string(output), "SKIPPED") != (status == "3") {
			t.Errorf("after wheel.sh exits with %s: %v, %s", status, err, output)
		}
	}
}
