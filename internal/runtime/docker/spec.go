package docker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/docker/docker/api/types/container"
	dockermount "github.com/docker/docker/api/types/mount"

	"sallyport/internal/link"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

// The labels of every container.
const (
	labelHome     = "sallyport.home"
	labelInstance = "sallyport.instance"
	labelID       = "sallyport.id"
	labelRole     = "sallyport.role"
	labelPeers    = "sallyport.peers"
)

// role is a container's part in a sandbox.
type role string

const (
	roleSandbox role = "sandbox"
	roleSidecar role = "sidecar"
	roleKeeper  role = "keeper"  // owns the sandbox's network namespace
	roleLinker  role = "linker"  // a keeper for a sandbox that runs without one, which goes with its sidecar
	roleFiller  role = "filler"  // gives access to the agent's volume, and never runs
	roleScanner role = "scanner" // reads a private copy
)

var nameSuffix = map[role]string{roleSidecar: "-proxy", roleKeeper: "-keep", roleLinker: "-link", roleFiller: "-fill"}

// Limits of the sidecar, whose work the sandbox chooses. Threads count as pids.
const (
	sidecarMemory = 512 << 20
	sidecarPids   = 512
)

var keeperLimits = runtime.Resources{Memory: 64 << 20, Pids: 64}

// spec is everything that the engine is told about one container.
type spec struct {
	role   role
	name   string
	config container.Config
	host   container.HostConfig
}

// baseSpec returns a container with no network and no capabilities. It also
// overrides whatever an image or the engine's defaults could add.
func (r *Runtime) baseSpec(p runtime.Plan, role role, image, program string, args ...string) *spec {
	labels := map[string]string{labelHome: r.opts.HomeID, labelInstance: p.Instance, labelID: p.ID, labelRole: string(role)}
	if r.opts.Peers != "" {
		labels[labelPeers] = r.opts.Peers
	}
	return &spec{
		role: role,
		name: fmt.Sprintf("%s-%s-%.6s%s", p.NamePrefix, p.ID, p.Instance, nameSuffix[role]),
		config: container.Config{
			Image:       image,
			User:        "0:0",
			Entrypoint:  []string{program}, // which also discards the image's Cmd
			Cmd:         args,
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
			StopSignal:  "SIGTERM",
			Labels:      labels,
		},
		host: container.HostConfig{
			NetworkMode:    "none",
			IpcMode:        container.IPCModePrivate,
			Init:           new(false),
			ReadonlyRootfs: true,
			CapDrop:        []string{"ALL"},
			SecurityOpt:    []string{"no-new-privileges"},
			RestartPolicy:  container.RestartPolicy{Name: container.RestartPolicyDisabled},
			LogConfig:      container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "4m", "max-file": "2"}},
		},
	}
}

func (r *Runtime) sandboxSpec(p runtime.Plan, e *engine, volume string, mounts *mount.Plan) (*spec, error) {
	s := r.baseSpec(p, roleSandbox, p.Image, agentPath, slices.Concat(mounts.AgentArgs(p.AgentArgs), mounts.CheckArgs())...)
	env := mounts.Environment(p.Environment)
	for _, key := range slices.Sorted(maps.Keys(env)) {
		s.config.Env = append(s.config.Env, key+"="+env[key])
	}
	s.host.ReadonlyRootfs = false
	s.host.CapAdd = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"}
	s.host.Resources = e.limits(p.Resources)
	s.host.ShmSize = p.Resources.Shm

	// Without nocopy, a hostile image could seed an empty volume with its own agent.
	s.host.Mounts = append(engineMounts(mounts, r.api.ClientVersion()), volumeMount(volume, mount.AgentDir, true, true))

	seccomp, err := seccompOptions(p.Seccomp)
	s.host.SecurityOpt = append(s.host.SecurityOpt, seccomp...)
	return s, err
}

// linkEndSpec returns a container that makes one end of the link. The first capability is
// for that. The others let it give up root, and all four.
func (r *Runtime) linkEndSpec(p runtime.Plan, role role, image string, limits container.Resources, args ...string) *spec {
	s := r.baseSpec(p, role, image, proxyPath, args...)
	s.host.CapAdd = []string{"NET_ADMIN", "SETGID", "SETPCAP", "SETUID"}
	s.host.Resources = limits
	s.host.Devices = []container.DeviceMapping{{PathOnHost: link.TunDevice, PathInContainer: link.TunDevice, CgroupPermissions: "rw"}}
	return s
}

func (r *Runtime) sidecarSpec(p runtime.Plan, e *engine, image, uplink, keeperID string) *spec {
	s := r.linkEndSpec(p, roleSidecar, image, e.limits(runtime.Resources{Memory: sidecarMemory, Pids: sidecarPids}), p.SidecarArgs...)
	s.host.NetworkMode = container.NetworkMode(uplink)
	s.host.IpcMode = container.IpcMode("container:" + keeperID) // for the socket in its /dev/shm
	s.host.Sysctls = map[string]string{
		"net.ipv4.ip_forward":    "0", // a new namespace inherits the host's 1
		"net.ipv4.icmp_ratemask": "0", // or most rejected UDP would time out instead
		"net.ipv4.tcp_tw_reuse":  "1", // or a busy sandbox would run out of ports
	}
	if p.Forward {
		s.host.Sysctls["net.ipv4.ip_forward"] = "1"
	}
	return s
}

// keeperSpec has the network's settings, which the engine passes on to the sandbox that joins it.
// The two share no processes, and no files but /etc/hosts, hostname and resolv.conf, which the keeper never reads.
func (r *Runtime) keeperSpec(p runtime.Plan, e *engine, image string) *spec {
	s := r.anyKeeperSpec(p, roleKeeper, e, image)
	s.config.Hostname = p.ID
	s.host.Sysctls = map[string]string{"net.ipv4.tcp_tw_reuse": "1"}
	// Low ports and ping must need no capability, as on rootful Docker. The last group is
	// the keeper's own, since a user namespace may map no higher one.
	if e.podman || e.rootless || e.remapped {
		s.host.Sysctls["net.ipv4.ip_unprivileged_port_start"], s.host.Sysctls["net.ipv4.ping_group_range"] = "0", "0 65532"
	}
	// An empty list would inherit the host's: "." means no search domain, and
	// ndots:1 is the default. The sandbox's own name must work while the link is down.
	s.host.DNS = []string{link.Gateway.String()}
	s.host.DNSSearch = []string{"."}
	s.host.DNSOptions = []string{"ndots:1"}
	s.host.ExtraHosts = []string{p.ID + ":127.0.0.1"}
	return s
}

func (r *Runtime) linkerSpec(p runtime.Plan, e *engine, image, sandboxID string) *spec {
	s := r.anyKeeperSpec(p, roleLinker, e, image)
	s.host.NetworkMode = container.NetworkMode("container:" + sandboxID)
	return s
}

func (r *Runtime) anyKeeperSpec(p runtime.Plan, role role, e *engine, image string) *spec {
	s := r.linkEndSpec(p, role, image, e.limits(keeperLimits), "keep-link")
	s.host.IpcMode, s.host.ShmSize = container.IPCModeShareable, 64<<10
	return s
}

// joinKeeper puts a sandbox into its keeper's network namespace.
func (s *spec) joinKeeper(e *engine, keeperID, hostname string) {
	s.host.NetworkMode = container.NetworkMode("container:" + keeperID)
	if e.podman { // Docker takes the keeper's, and refuses any other
		s.config.Hostname = hostname
	}
}

func (r *Runtime) fillerSpec(p runtime.Plan, image, volume string) *spec {
	s := r.baseSpec(p, roleFiller, image, proxyPath)
	s.host.Mounts = []dockermount.Mount{volumeMount(volume, mount.AgentDir, false, true)}
	return s
}

// limits translates the limits that are set, and that the engine can enforce.
func (e *engine) limits(want runtime.Resources) container.Resources {
	var res container.Resources
	if e.MemoryLimit {
		res.Memory = want.Memory
	}
	if e.SwapLimit {
		res.MemorySwap = res.Memory // the two together
	}
	if e.CPUCfsQuota {
		res.NanoCPUs = int64(min(want.CPUs, float64(e.NCPU)) * 1e9)
	}
	if e.PidsLimit && want.Pids > 0 {
		res.PidsLimit = &want.Pids
	}
	return res
}

// seccompOptions reads a profile, since the engine takes its text and not its path.
func seccompOptions(setting string) ([]string, error) {
	switch setting {
	case "", "default":
		return nil, nil
	case "unconfined":
		return []string{"seccomp=unconfined"}, nil
	}
	profile, err := os.ReadFile(setting)
	if err != nil {
		return nil, fmt.Errorf("cannot read the seccomp profile: %w", err)
	}
	// The engine takes a profile that says nothing, such as {}, to mean no filter.
	var parsed struct{ DefaultAction string }
	var compact bytes.Buffer
	if json.Unmarshal(profile, &parsed) != nil || parsed.DefaultAction == "" || json.Compact(&compact, profile) != nil {
		return nil, fmt.Errorf("%s is not a seccomp profile: it must be a JSON object with a defaultAction", setting)
	}
	return []string{"seccomp=" + compact.String()}, nil
}
