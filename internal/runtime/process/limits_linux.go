package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/process/cgroup"
	"sallyport/internal/runtime/process/helper"
)

const (
	// cgroupsFile has a line for each cgroup, from before it is made until it is removed.
	cgroupsFile = "cgroups"
	// cgroupPatience bounds the wait for an empty cgroup to stop being busy.
	cgroupPatience = 10 * time.Second
)

// limits is what came of a sandbox's memory and CPU settings.
type limits struct {
	groups []cgroup.Group
	unmet  []Unmet
}

// limit makes the cgroups for the supervisor with that process id. A default that
// cannot be enforced is only unmet, and any other value is an error.
func (d dir) limit(ctx context.Context, p runtime.Plan, pid int) (l limits, err error) {
	place := cgroup.Find(ctx, "sallyport-"+p.ID+"-"+strings.ToLower(rand.Text()[:10]), pid)
	var dirs strings.Builder
	for _, g := range place.Groups {
		dirs.WriteString(g.Dir + "\n")
	}
	if err := errors.Join(ctx.Err(), os.WriteFile(d.file(cgroupsFile), []byte(dirs.String()), 0o600)); err != nil {
		return l, err
	}
	for _, want := range []struct {
		controller    cgroup.Controller
		key, resource string
		isDefault     bool
	}{
		{cgroup.Memory, "memory", "memory", p.Resources.Memory == runtime.DefaultMemory},
		{cgroup.CPU, "cpus", "CPU", p.Resources.CPUs == runtime.DefaultCPUs},
	} {
		g, err := place.Groups[want.controller], place.Missing[want.controller]
		if err == nil {
			err = g.Limit(p.Resources)
		}
		switch {
		case err == nil:
			l.groups = append(l.groups, g)
		case want.isDefault:
			l.unmet = append(l.unmet, Unmet{want.resource, err})
		default:
			return l, errkind.Invalid.Errorf("sandbox.resources.%s: the process runtime cannot limit %s here: %w. Or remove this setting, or use the docker runtime",
				want.key, want.resource, err)
		}
	}
	return l, nil
}

// files tells the supervisor of the cgroups.
func (l limits) files() (files helper.Cgroups) {
	for _, g := range l.groups {
		files.Procs = append(files.Procs, g.Procs())
		if g.Controller == cgroup.Memory {
			files.MemoryEvents = g.MemoryEvents()
		}
	}
	files.Procs = slices.Compact(files.Procs)
	return files
}

// removeCgroups needs the supervisor to have ended.
func (d dir) removeCgroups(ctx context.Context) error {
	dirs, err := os.ReadFile(d.file(cgroupsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cgroupPatience)
	defer cancel()
	for line := range strings.Lines(string(dirs)) {
		if dir, whole := strings.CutSuffix(line, "\n"); whole { // a part of a line could name a parent
			if err := cgroup.Remove(ctx, dir); err != nil {
				return fmt.Errorf("cannot remove the sandbox's cgroup: %w", err)
			}
		}
	}
	return os.Remove(d.file(cgroupsFile))
}
