// Package pod names the parts of a sandbox's Kubernetes pod, for the launcher that builds it and
// for the programs that run in it, which are in package keeper.
//
// A pod's programs are never upgraded, so later launchers must speak to them as this package does.
package pod

import (
	"slices"
	"time"

	"sallyport/internal/agentproto"
)

// The two containers.
const (
	// KeeperContainer is a native sidecar: the one init container, with restartPolicy Always. It starts
	// as root, with a read-only root and no privilege escalation. A keeper that has ended cannot
	// be replaced: the pod stays closed, and each later keeper exits with the reason on stderr.
	KeeperContainer  = "keeper"
	SandboxContainer = "sandbox"
)

// The programs in the keeper's image.
const (
	ProxyProgram = "/egress-proxy"
	AgentProgram = "/sandbox-agent"
)

// The two volumes, both emptyDirs.
const (
	// AgentVolume is what the keeper gives to the sandbox. The keeper never reads it.
	AgentVolume = "sallyport-agent"
	// KeeperVolume holds the control sockets. No other container may mount it.
	KeeperVolume = "sallyport-keeper"
)

// Where the keeper has those volumes.
const (
	SharedDir  = "/shared"
	PrivateDir = "/private"
)

// The files in AgentVolume.
const (
	AgentFile    = "sandbox-agent"
	ResolverFile = "resolv.conf"
	HostsFile    = "hosts"
)

// Mount is a container's mount of a volume.
type Mount struct {
	Volume, SubPath, Path string
	ReadOnly              bool
}

// KeeperMounts are all that the keeper has.
func KeeperMounts() []Mount {
	return []Mount{{Volume: AgentVolume, Path: SharedDir}, {Volume: KeeperVolume, Path: PrivateDir}}
}

// SandboxMounts give the sandbox its agent in agentDir, which should be a path that its image cannot guess.
//
// They also give it a resolv.conf and a hosts file of its own. The cluster's have a search list that
// would change the names that it asks for, and are writable files that it would share with the proxy.
func SandboxMounts(agentDir string) []Mount {
	return []Mount{
		{Volume: AgentVolume, Path: agentDir, ReadOnly: true},
		{Volume: AgentVolume, SubPath: ResolverFile, Path: "/etc/resolv.conf"},
		{Volume: AgentVolume, SubPath: HostsFile, Path: "/etc/hosts"},
	}
}

// KeeperCapabilities are added to none. Two make the wall, and three let the keeper give up root and all five.
func KeeperCapabilities() []string {
	return []string{"NET_ADMIN", "SETGID", "SETPCAP", "SETUID", "SYS_ADMIN"}
}

// SandboxCapabilities are added to none. With any other, the agent runs nothing.
func SandboxCapabilities() []string {
	return []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"}
}

// Memory, in bytes.
const (
	KeeperMemoryRequest = 32 << 20
	// KeeperMemoryLimit is more than the proxy and its sockets can take. With cgroup v2 the kernel
	// kills a whole container that runs out, so the proxy must meet its own limit first.
	KeeperMemoryLimit = 1 << 30
	ProxyMemoryLimit  = 640 << 20
)

// GracePeriod is the pod's. A keeper that is told to end uses it only to wait for the launcher to
// take the proxy's last records.
const GracePeriod = 30 * time.Second

// How egress-proxy is told to be one of the pod's programs.
const (
	KeeperCommand  = "pod-keeper"
	ControlCommand = "pod-ctl"
	ProxyFlag      = "in-pod"
)

// The words that follow ControlCommand.
const (
	Ready  = "ready"
	Bridge = "bridge"
	Unlink = "unlink"
	Relink = "relink"
)

// KeeperArgs is the command line of the keeper's container. sidecarArgs are those of a runtime.Plan.
func KeeperArgs(sidecarArgs []string) []string {
	return slices.Concat([]string{ProxyProgram, KeeperCommand}, sidecarArgs)
}

// AgentArgs is the command line of the sandbox's container. agentArgs are those of a runtime.Plan.
func AgentArgs(agentDir string, agentArgs []string) []string {
	return slices.Concat([]string{agentDir + "/" + AgentFile, "--" + agentproto.WallFlag}, agentArgs)
}

// The rest are command lines to run in the keeper's container. Each exits with 0, or with 1 and the reason on stderr.

// ReadyArgs returns once the wall stands. As the keeper's postStart hook it holds back the sandbox's container.
// If the keeper fails, that container may be started all the same, and fails for want of its agent.
func ReadyArgs() []string { return []string{ProxyProgram, ControlCommand, Ready} }

// BridgeArgs makes its stdin and stdout a control stream. It ends with stdin, or with the proxy.
func BridgeArgs() []string { return []string{ProxyProgram, ControlCommand, Bridge} }

// UnlinkArgs returns once the proxy is dead. None runs until a relink.
func UnlinkArgs() []string { return []string{ProxyProgram, ControlCommand, Unlink} }

// RelinkArgs returns once a new proxy, which has no policy, serves in place of any old one.
func RelinkArgs(sidecarArgs []string) []string {
	return slices.Concat([]string{ProxyProgram, ControlCommand, Relink}, sidecarArgs)
}
