package commandapi

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sallyport/api/aiotypes"
	"sallyport/internal/aio"
	"sallyport/internal/guest/job"
	"sallyport/internal/version"
)

// sandbox is also the readiness probe, so it starts no process.
func (a *aioAPI) sandbox(w http.ResponseWriter, _ *http.Request) {
	site, err := a.host.Describe()
	if err != nil {
		reply(w, nil, err)
		return
	}
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // fails only for a bad pointer
	zone, _ := site.Getenv("TZ")
	system := aiotypes.SystemEnv{
		OS: "Linux", OSVersion: unix.ByteSliceToString(kernel.Release[:]),
		Arch: cmp.Or(unix.ByteSliceToString(kernel.Machine[:]), runtime.GOARCH),
		User: cmp.Or(site.User.Name, strconv.Itoa(site.User.UID)), HomeDir: site.User.Home,
		Workspace: site.Workspace, Timezone: cmp.Or(zone, "UTC"), OccupiedPorts: listeningPorts(),
	}
	summary := fmt.Sprintf("Linux sandbox (%s). User %s, home %s, workspace %s, shell %s.", system.Arch, system.User, system.HomeDir, system.Workspace, site.Shell())
	sendAIO(w, http.StatusOK, aio.SandboxReply{
		Envelope: aio.Envelope[string]{Success: true, Message: aio.MessageOK, Data: summary},
		SandboxInfo: aiotypes.SandboxInfo{
			HomeDir: system.HomeDir, Workspace: system.Workspace, Version: "sallyport-" + version.Version,
			Detail: aiotypes.SandboxDetail{
				System:  system,
				Runtime: aiotypes.RuntimeEnv{Python: installed(site, "python3", "python"), NodeJS: installed(site, "node")},
				Utils:   []aiotypes.ToolCategory{},
			},
		},
	})
}

func installed(site job.Site, names ...string) []aiotypes.ToolSpec {
	found := []aiotypes.ToolSpec{}
	for _, name := range names {
		for _, dir := range filepath.SplitList(site.Path) {
			if path := filepath.Join(dir, name); site.Find(path) != "" {
				found = append(found, aiotypes.ToolSpec{Bin: path, Alias: []string{name}})
				break
			}
		}
	}
	return found
}

func listeningPorts() []string {
	const listening = "0A"
	var ports []int
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		sessionTable, _ := os.ReadFile(path) // there may be no IPv6
		for line := range strings.Lines(string(sessionTable)) {
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening {
				_, hex, _ := strings.Cut(fields[1], ":")
				if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
					ports = append(ports, int(port))
				}
			}
		}
	}
	slices.Sort(ports)
	names := []string{}
	for _, port := range slices.Compact(ports) {
		names = append(names, strconv.Itoa(port))
	}
	return names
}
