package setup

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"sallyport/internal/config"
)

const maxRoots = 4 << 20

// rootMounts returns the only mounts that a setup gets, and a digest of each: read-only files of
// certificates, which a variable names or which stand in for the system's. Behind a company's
// proxy nothing can be fetched without them.
func rootMounts(c config.Sandbox) (mounts []config.Mount, digests []string) {
	named := slices.Collect(maps.Values(c.Environment))
	for _, m := range c.Mounts {
		used := slices.Contains(named, m.ContainerPath) || strings.HasPrefix(m.ContainerPath, "/etc/ssl/") || strings.HasPrefix(m.ContainerPath, "/etc/pki/")
		if !used || !m.ReadOnly || m.HostPath == "" || m.Within != "" {
			continue
		}
		if data := readSmall(m.HostPath); onlyCertificates(data) {
			mounts = append(mounts, config.Mount{HostPath: m.HostPath, ContainerPath: m.ContainerPath, ReadOnly: true})
			digests = append(digests, fmt.Sprintf("%s %x", m.ContainerPath, sha256.Sum256(data)))
		}
	}
	return mounts, digests
}

// readSmall returns a regular file's content, or nothing.
func readSmall(path string) []byte {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxRoots {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(f, maxRoots))
	return data
}

func onlyCertificates(data []byte) bool {
	found := 0
	for block, rest := pem.Decode(data); block != nil && block.Type == "CERTIFICATE"; block, rest = pem.Decode(rest) {
		found++
	}
	return found > 0 && found == strings.Count(string(data), "-----BEGIN ")
}
