package docker

import (
	"debug/elf"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/runtime"
)

// The containers of rig.plan.
const (
	sandboxName = "sp-box-abcdef"
	sidecarName = sandboxName + "-proxy"
	keeperName  = sandboxName + "-keep"
	linkerName  = sandboxName + "-link"
)

// rig is a Runtime on a fake engine, and a plan that works there.
type rig struct {
	*fakeEngine
	rt       *Runtime
	plan     runtime.Plan
	progress []runtime.Progress
}

func newRig(t *testing.T) *rig {
	r := &rig{fakeEngine: newFakeEngine(t), plan: runtime.Plan{
		ID: "box", Instance: "abcdef012345", AgentArgs: []string{"serve"}, SidecarArgs: []string{"sidecar"},
		Image: "app", NamePrefix: "sp", Seccomp: "default",
	}}
	r.endpoint.ConfigDir = t.TempDir()
	r.rt = newRuntime(t, r.endpoint)
	return r
}

func newRuntime(t *testing.T, e Endpoint) *Runtime {
	bin := t.TempDir()
	for _, name := range []string{runtime.ProxyProgram, runtime.AgentProgram} {
		write(t, filepath.Join(bin, name), fakeELF(t, elf.EM_X86_64, elf.PT_LOAD)+name)
	}
	rt, err := New(Options{Endpoint: e, HomeID: "home1", Home: t.TempDir(), BinDir: bin})
	must(t, err)
	t.Cleanup(func() { must(t, rt.Close()) })
	return rt
}

func (r *rig) create() (runtime.Image, error) {
	return r.rt.Create(r.t.Context(), r.plan, func(p runtime.Progress) { r.progress = append(r.progress, p) })
}

func (r *rig) mustCreate() runtime.Image {
	r.t.Helper()
	image, err := r.create()
	must(r.t, err)
	return image
}

func (r *rig) wantCreateError(parts ...string) {
	r.t.Helper()
	_, err := r.create()
	wantError(r.t, err, parts...)
}

func (r *rig) wantContainers(want ...string) {
	r.t.Helper()
	var got []string
	r.with(func() { got = slices.Sorted(maps.Keys(r.containers)) })
	equal(r.t, "containers", got, want)
}

// fakeELF returns the headers of a program with one segment.
func fakeELF(t *testing.T, machine elf.Machine, segment elf.ProgType) string {
	data, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), 1},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1,
		},
		elf.Prog64{Type: uint32(segment)},
	})
	must(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o755))
}

// onPath installs a shell script as a command.
func onPath(t *testing.T, name, script string) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, name), "#!/bin/sh\n"+script+"\n")
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// wantError checks for a message of one line that holds all of parts.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got error %v, want one line with %q", err, part)
		}
	}
}
