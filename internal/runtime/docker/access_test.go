package docker

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sallyport/internal/runtime"
)

func TestRemappedEngineRefusesAMountThatNobodyCouldWrite(t *testing.T) {
	dir := t.TempDir()
	owner := os.Getuid()
	if owner == 0 {
		owner = 4242
		must(t, os.Chown(dir, owner, owner))
	}
	var st syscall.Stat_t
	must(t, syscall.Stat(dir, &st))
	group := int(st.Gid)
	for name, c := range map[string]struct {
		root, group       int
		mode              os.FileMode
		readOnly, refused bool
	}{
		"the user's":                   {owner + 1, group + 1, 0o775, false, true},
		"read-only":                    {owner + 1, group + 1, 0o755, true, false},
		"open to everyone":             {owner + 1, group + 1, 0o777, false, false},
		"a remapped id's":              {owner - 10, group + 1, 0o755, false, false},
		"open to a remapped group":     {owner + 1, group - 10, 0o775, false, false},
		"closed to its remapped group": {owner + 1, group - 10, 0o755, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.info.SecurityOptions, r.info.DockerRootDir = []string{"name=userns"}, fmt.Sprintf("/nowhere/%d.%d", c.root, c.group)
			must(t, os.Chmod(dir, c.mode))
			r.plan.Mounts = []runtime.Mount{{HostPath: dir, ContainerPath: "/w", ReadOnly: c.readOnly}}
			if !c.refused {
				r.mustCreate()
				return
			}
			r.wantCreateError("userns-remap", "mount it read-only")
			equal(t, "creates", r.count("POST /containers/create"), 0)
		})
	}
}

func TestSELinuxAdvice(t *testing.T) {
	for _, c := range []struct {
		label            string
		readOnly, warned bool
	}{
		{"unconfined_u:object_r:user_home_t:s0\x00", true, true},
		{"system_u:object_r:container_file_t:s0\x00", false, false},
		{"system_u:object_r:usr_t:s0\x00", true, false},
		{"system_u:object_r:usr_t:s0\x00", false, true},
		{"", false, false},
	} {
		notes := strings.Join(selinuxAdvice("/src", c.label, c.readOnly), "")
		equal(t, c.label, strings.Contains(notes, "chcon -R -t container_file_t"), c.warned)
	}
}

func TestAgentIsToldOfEveryGuard(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	write(t, filepath.Join(dir, ".git/config"), "")
	r.plan.Mounts = []runtime.Mount{{HostPath: dir, ContainerPath: "/w"}, {HostPath: t.TempDir(), ContainerPath: "/data", ReadOnly: true}}
	r.mustCreate()
	equal(t, "arguments", strings.Join(r.created[sandboxName].Cmd, " "),
		"serve --guard-modes --explain-git --read-only=/data --read-only=/w/.git/config --read-only=/w/.git/hooks --mounted=/w/.git --guarded=/w")
}

func TestUplinkWithoutBridgeFiltering(t *testing.T) {
	for _, rootless := range []bool{false, true} {
		r := newRig(t)
		r.on("POST /networks/create", func(w http.ResponseWriter, req *http.Request) {
			if r.count("POST /networks/create") > 1 {
				r.mux.ServeHTTP(w, req)
				return
			}
			refuse(w, http.StatusInternalServerError, "cannot restrict inter-container communication: please ensure that br_netfilter kernel module is loaded")
		})
		if !rootless {
			r.wantCreateError("sudo modprobe br_netfilter")
			continue
		}
		r.info.SecurityOptions = []string{"name=rootless"}
		r.mustCreate()
		equal(t, "options", len(r.networks[0].Options), 0)
	}
}
