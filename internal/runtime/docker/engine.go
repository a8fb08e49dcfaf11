package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/system"
	"golang.org/x/sync/semaphore"

	"sallyport/internal/runtime"
)

// engine is what does not change about an engine while it runs.
type engine struct {
	system.Info
	arch     string // as in GOARCH
	rootless bool
	// starts bounds the sandboxes being set up. Beyond a few for each core, more
	// at once only makes all of them late.
	starts *semaphore.Weighted
}

// goArch maps the kernel's names for architectures to Go's, where they differ.
var goArch = map[string]string{
	"x86_64": "amd64", "aarch64": "arm64", "armv6l": "arm", "armv7l": "arm", "armv8l": "arm",
	"i386": "386", "i686": "386", "loongarch64": "loong64",
}

func (l *launch) queryEngine(ctx context.Context) (err error) {
	l.info, err = l.engine.get(ctx, func() (*engine, error) {
		info, err := l.api.Info(ctx)
		if err != nil {
			return nil, cannot("query the Docker engine", err)
		}
		if info.OSType != "linux" {
			return nil, fmt.Errorf("the Docker engine runs %s containers; switch it to Linux containers", info.OSType)
		}
		e := &engine{
			Info: info, arch: cmp.Or(goArch[info.Architecture], info.Architecture),
			starts: semaphore.NewWeighted(int64(min(max(2*info.NCPU, 4), 16))),
		}
		for _, option := range info.SecurityOptions {
			e.rootless = e.rootless || slices.Contains(strings.Split(option, ","), "name=rootless")
		}
		return e, nil
	})
	return err
}

// Report is what the engine says of itself.
type Report struct {
	Version, Kernel, Arch string
	Rootless, Remote      bool
	// Unenforced names the keys under resources that it cannot hold a sandbox to.
	Unenforced []string
}

// Examine describes the engine, and checks that our programs can run on it.
func (r *Runtime) Examine(ctx context.Context) (Report, error) {
	l := &launch{Runtime: r}
	if err := l.queryEngine(ctx); err != nil {
		return Report{}, r.explain(err)
	}
	e := l.info
	report := Report{Version: e.ServerVersion, Kernel: e.KernelVersion, Arch: e.arch, Rootless: e.rootless, Remote: r.opts.Endpoint.remote()}
	enforced := map[string]bool{"memory": e.MemoryLimit, "cpus": e.CPUCfsQuota, "pids": e.PidsLimit}
	report.Unenforced = slices.DeleteFunc([]string{"memory", "cpus", "pids"}, func(key string) bool { return enforced[key] })
	_, proxyErr := findProgram(r.opts.BinDir, runtime.ProxyProgram, e.arch)
	_, agentErr := findProgram(r.opts.BinDir, runtime.AgentProgram, e.arch)
	return report, errors.Join(proxyErr, agentErr)
}
