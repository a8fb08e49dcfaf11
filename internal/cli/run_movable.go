package cli

import (
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sallyport/internal/agentproto"
	"sallyport/internal/config"
)

// movableMounts returns the mounts whose parent the sandbox's root can rename, if that would put a
// folder of the host at risk. A link in its place decides where a mount lands at the next start.
func movableMounts(c config.Sandbox) (targets []string) {
	if !c.Sudo || !slices.ContainsFunc(c.Mounts, func(m config.Mount) bool { return m.HostPath != "" && !m.ReadOnly }) {
		return nil
	}
	for _, m := range c.Mounts {
		parent := path.Dir(m.ContainerPath)
		pinned := parent == "/" || parent == agentproto.DefaultWorkspace ||
			slices.ContainsFunc(c.Mounts, func(outer config.Mount) bool { return outer.ContainerPath == parent })
		if !pinned && !slices.Contains(targets, m.ContainerPath) {
			targets = append(targets, m.ContainerPath)
		}
	}
	return targets
}

// warnOfMovableMount is for a sandbox that can be started again.
func warnOfMovableMount(cmd *cobra.Command, c config.Sandbox) {
	if targets := movableMounts(c); len(targets) > 0 {
		say(cmd, "warning: with sudo, the sandbox can redirect what is mounted at %s for its next start, and then leave set-uid files in your writable mounts; mount it directly under /, or add --sudo=false", strings.Join(targets, " and "))
	}
}
