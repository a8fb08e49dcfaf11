package account

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// MountPoints lists this process's mount points.
func MountPoints() ([]string, error) {
	info, err := readMountInfo()
	return parseMountInfo(info), err
}

// Volumes lists this process's volumes.
func Volumes() ([]Volume, error) {
	info, err := readMountInfo()
	return parseVolumes(info), err
}

// Mount is an entry of the mount table.
type Mount struct {
	ID, Parent, Point string
	ReadOnly          bool
}

// MountTable lists this process's mounts, also those that others cover.
func MountTable() (table []Mount, err error) {
	info, err := readMountInfo()
	for line := range strings.Lines(info) {
		if f := strings.Split(line, " "); len(f) > optionsField {
			table = append(table, Mount{f[idField], f[parentField], unescape(f[pointField]), strings.HasPrefix(f[optionsField], "ro")})
		}
	}
	return table, err
}

func readMountInfo() (string, error) {
	info, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", fmt.Errorf("listing mounts: %w", err)
	}
	return string(info), nil
}

// The fields of a line of mountinfo.
const (
	idField      = 0
	parentField  = 1
	sourceField  = 3
	pointField   = 4
	optionsField = 5
)

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

func parseMountInfo(info string) (points []string) {
	for line := range strings.Lines(info) {
		if fields := strings.Split(line, " "); len(fields) > pointField {
			points = append(points, unescape(fields[pointField]))
		}
	}
	return points
}

// volumeSource is where Docker and Podman keep a volume. The source decides and not the mount's
// path, since an image's links can send a host directory to where a volume was meant to be.
var volumeSource = regexp.MustCompile(`/volumes/([^/]+)/_data$`)

func parseVolumes(info string) (volumes []Volume) {
	for line := range strings.Lines(info) {
		fields := strings.Split(line, " ")
		if len(fields) <= optionsField || !strings.HasPrefix(fields[optionsField], "rw") {
			continue
		}
		if name := volumeSource.FindStringSubmatch(fields[sourceField]); name != nil {
			volumes = append(volumes, Volume{Name: name[1], Path: unescape(fields[pointField]), MountID: fields[idField]})
		}
	}
	return volumes
}
