package docker

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

var elfMachines = map[string]elf.Machine{
	"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "arm": elf.EM_ARM, "386": elf.EM_386,
	"ppc64le": elf.EM_PPC64, "s390x": elf.EM_S390, "riscv64": elf.EM_RISCV, "loong64": elf.EM_LOONGARCH,
}

// program is a static Linux executable on the launcher's host.
type program struct {
	path string
	sum  [sha256.Size]byte
}

// locate returns the path of the build of name that is meant for arch.
func locate(dir, name, arch string) string {
	specific := filepath.Join(dir, name+"-linux-"+arch)
	if _, err := os.Stat(specific); !errors.Is(err, fs.ErrNotExist) {
		return specific
	}
	return filepath.Join(dir, name)
}

// findProgram checks that name can run on arch in any image, and hashes it.
func findProgram(dir, name, arch string) (*program, error) {
	p := &program{path: locate(dir, name, arch)}
	fail := func(problem error) (*program, error) {
		return nil, fmt.Errorf("cannot use %s: %w; build it with `CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s-linux-%[3]s ./cmd/%[5]s`",
			p.path, problem, arch, filepath.Join(dir, name), name)
	}
	f, err := os.Open(p.path)
	if err != nil {
		return fail(errors.Unwrap(err))
	}
	defer func() { _ = f.Close() }()
	if err := checkELF(f, arch); err != nil {
		return fail(err)
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return fail(err)
	}
	hash.Sum(p.sum[:0])
	return p, nil
}

func checkELF(r io.ReaderAt, arch string) error {
	f, err := elf.NewFile(r)
	if err != nil || f.OSABI != elf.ELFOSABI_NONE && f.OSABI != elf.ELFOSABI_LINUX {
		return errors.New("it is not a Linux program")
	}
	if f.Machine != elfMachines[arch] || (f.ByteOrder == binary.BigEndian) != (arch == "s390x") {
		return fmt.Errorf("it is built for %v, but the engine runs on %s", f.Machine, arch)
	}
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			return errors.New("it is dynamically linked, and a container may lack its libraries")
		}
	}
	return nil
}

// read returns the bytes that were hashed, so that nothing else is ever stored
// under a name made from that hash.
func (p *program) read() ([]byte, error) {
	data, err := os.ReadFile(p.path)
	if err != nil {
		return nil, err
	}
	if sha256.Sum256(data) != p.sum {
		return nil, fmt.Errorf("%s has changed since the launcher started; run `launcher stop` and try again", p.path)
	}
	return data, nil
}

// shortHash is long enough (128 bits) that no two contents share a name.
func shortHash(sum [sha256.Size]byte) string { return fmt.Sprintf("%x", sum[:16]) }

// entry is one member of a tar archive, owned by root.
type entry struct {
	name string
	kind byte
	mode int64
	data []byte
	link string
}

func dirEntry(name string) entry { return entry{name: name + "/", kind: tar.TypeDir, mode: 0o755} }

func fileEntry(name string, mode int64, data []byte) entry {
	return entry{name: name, kind: tar.TypeReg, mode: mode, data: data}
}

// archive returns a tar archive that depends on nothing but its entries.
func archive(entries ...entry) ([]byte, error) {
	var buf bytes.Buffer
	size := 1024
	for _, e := range entries {
		size += len(e.data) + 1024 // its header and padding
	}
	buf.Grow(size)
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Typeflag: e.kind, Mode: e.mode, Linkname: e.link, Size: int64(len(e.data)), ModTime: time.Unix(0, 0)}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return buf.Bytes(), err
}
