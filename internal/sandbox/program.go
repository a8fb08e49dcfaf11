package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/spec"
	"sallyport/internal/store"
)

// serviceCommand is the agent's id for an entrypoint that runs beside the main command.
const serviceCommand = "entrypoint"

// program is what the agent is told when a sandbox starts.
type program struct {
	defaults agentproto.Defaults
	// first starts at once, unless it is nil. With await, AIO's API must then answer,
	// after which last starts, unless it is nil.
	first, last *agentproto.Command
	await       bool
	notes       []string // for the user
}

func (s *Sandbox) isAIO() bool {
	stored := s.Stored()
	c := &stored.Spec.Config
	return c.Profile == config.ProfileAIO ||
		c.Profile == config.ProfileAuto && s.runtime.Capabilities().Images && aio.IsImage(c.Image, stored.Image.Entrypoint)
}

// ConfiguredDefaults returns how the sandbox's commands would run had no client key had a say in
// it: as whom, where and with which variables. What it may reach can depend only on these.
func (s *Sandbox) ConfiguredDefaults() (agentproto.Defaults, error) {
	stored := *s.Stored()
	if stored.Spec.OfKey() {
		stored.Spec.User, stored.Spec.Asked.Env, stored.Manifests = "", nil, store.Manifests{}
	}
	p, err := programFor(&stored, s.isAIO(), false)
	return p.defaults, err
}

func (s *Sandbox) program(again bool) (program, error) {
	return programFor(s.Stored(), s.isAIO(), again)
}

// programFor returns what to run. again is for a sandbox that has run before: its
// image's own command is a service and starts anew, but the user's does only with restart: always.
func programFor(stored *store.Sandbox, isAIO, again bool) (program, error) {
	wanted := stored.Spec
	p := program{defaults: defaultsFor(stored)}
	main := func(args []string) *agentproto.Command {
		return &agentproto.Command{
			ID: agentproto.MainCommand, Main: true, Detached: !wanted.Foreground && !wanted.Session, Args: args, Terminal: wanted.Terminal, Display: wanted.Display,
			Session: hasSession(wanted),
		}
	}
	own := slices.Concat(stored.Image.Entrypoint, stored.Image.Cmd)
	given := len(wanted.Command) > 0
	again = again && !wanted.IsService()

	if !isAIO {
		switch {
		case wanted.Idle || given && again:
		case given && wanted.Entrypoint != nil && *wanted.Entrypoint:
			p.first = main(slices.Concat(stored.Image.Entrypoint, wanted.Command))
			if len(stored.Image.Entrypoint) > 0 {
				p.first.Dir = imageCommandDir(stored)
			}
		case given:
			p.first = main(wanted.Command)
			if skipped := strings.Join(stored.Image.Entrypoint, " "); skipped != "" && wanted.Entrypoint == nil {
				p.notes = []string{fmt.Sprintf("the image's entrypoint, %.80q, is skipped; --entrypoint runs the command through it, and --entrypoint=false hides this note", skipped)}
			}
		case len(own) == 0:
			return p, errkind.Invalid.Errorf("the image %s has no command of its own; give one after --", wanted.Config.Image)
		default:
			p.first = main(own)
			p.first.Dir = imageCommandDir(stored)
		}
		return p, nil
	}

	if len(own) == 0 {
		return p, errkind.Invalid.Errorf("the image %s has no entrypoint, so it cannot be AIO's; set sandbox.profile to plain", wanted.Config.Image)
	}
	launch := aioLaunch(stored)
	p.defaults = withAIO(p.defaults, wanted, launch)
	if launch.Workspace != agentproto.DefaultWorkspace && launch.Chosen["WORKSPACE"] == "" {
		p.notes = []string{fmt.Sprintf("AIO's own shells start in %s, since its entrypoint would change the owner of the mount at %s", launch.Workspace, agentproto.DefaultWorkspace)}
	}
	// A foreground entrypoint shows its own progress, and needs a reader at once.
	p.first, p.await = main(own), !wanted.Foreground
	if wanted.Idle || given && !again {
		p.first, p.await = &agentproto.Command{ID: agentproto.MainCommand, Main: true, Detached: true, Args: own}, true
	}
	if given && !again {
		p.first.ID, p.first.Main, p.first.Log, p.last = serviceCommand, false, true, main(wanted.Command)
	}
	p.first.User, p.first.Dir, p.first.Env = "0:0", cmp.Or(stored.Image.WorkingDir, "/"), launch.Env()
	return p, nil
}

// withAIO changes d so that commands run as they do in AIO's own shells.
func withAIO(d agentproto.Defaults, wanted spec.Spec, launch aio.Launch) agentproto.Defaults {
	user, env := launch.User()
	d.User, d.Caller, d.Dir = cmp.Or(wanted.User, user), nil, cmp.Or(wanted.Dir, d.Workspace)
	d.Env, d.Listed = append(env, d.Env...), append(d.Listed, aio.ToolVariables...)
	d.Setup.ImageUser = ""
	if !slices.Contains(d.Listed, "PATH") {
		d.Setup.Path = launch.Path()
	}
	d.Setup.Account = agentproto.Account{Name: launch.Account(), IDs: user}
	if downloads := launch.Downloads(); path.IsAbs(downloads) {
		d.ExtraPaths = append(slices.Clip(d.ExtraPaths), downloads)
	}
	return d
}

// defaultsFor says how commands run on an image with no profile.
func defaultsFor(stored *store.Sandbox) agentproto.Defaults {
	if stored.ForImage {
		return imageDefaults(stored)
	}
	wanted := stored.Spec
	defaults := agentproto.Defaults{
		User: wanted.User, Dir: commandDir(stored), Workspace: agentproto.DefaultWorkspace,
		Listed:           slices.Sorted(maps.Keys(wanted.Config.Environment)),
		MaxShellSessions: wanted.MaxShellSessions, MaxBashSessions: wanted.MaxBashSessions,
		CommandTimeout: wanted.Config.Tools.CommandTimeout, ExtraPaths: wanted.Config.Tools.ExtraPaths,
		Setup: agentproto.Setup{Sudo: wanted.Config.Sudo, Authors: wanted.Authors},
	}
	for _, m := range wanted.Config.Mounts {
		defaults.Mounts = append(defaults.Mounts, agentproto.Mount{Path: m.ContainerPath, ReadOnly: m.ReadOnly})
	}
	if wanted.Agent != "" { // a later run may have more variables than the runtime was given
		for _, name := range defaults.Listed {
			defaults.Env = append(defaults.Env, name+"="+wanted.Config.Environment[name])
		}
	}
	for _, added := range []map[string]string{wanted.Asked.Env, stored.Manifests.Environment} {
		for _, name := range slices.Sorted(maps.Keys(added)) {
			defaults.Env, defaults.Listed = append(defaults.Env, name+"="+added[name]), append(defaults.Listed, name)
		}
	}
	if wanted.SSHAgent != "" {
		defaults.Env = append(defaults.Env, "SSH_AUTH_SOCK="+agentproto.SSHAgentSocket)
	}
	switch {
	case wanted.User != "":
	case !sharesFiles(stored):
		defaults.User = stored.Image.User
	case !stored.Image.Rootless: // on a rootless engine the caller is root, the default
		defaults.Caller, defaults.Setup.ImageUser = wanted.Caller, stored.Image.User
	}
	return defaults
}

// sharesFiles reports whether what commands write should belong to the caller.
func sharesFiles(stored *store.Sandbox) bool {
	return stored.Spec.Caller != nil && (stored.Spec.CopyOf != "" ||
		slices.ContainsFunc(stored.Spec.Config.Mounts, func(m config.Mount) bool { return m.HostPath != "" && !m.ReadOnly }))
}

func aioLaunch(stored *store.Sandbox) aio.Launch {
	wanted := stored.Spec
	l := aio.Launch{
		UID: aio.DefaultID, GID: aio.DefaultID, Workspace: agentproto.DefaultWorkspace, Chosen: wanted.Config.Environment,
		MaxShellSessions: wanted.MaxShellSessions, MaxBashSessions: wanted.MaxBashSessions,
	}
	// AIO's user cannot be root, so root's files cannot stay root's.
	asCaller := sharesFiles(stored) && wanted.Caller.UID != 0 && !stored.Image.Rootless
	if asCaller {
		l.UID, l.GID = wanted.Caller.UID, wanted.Caller.GID
	}
	// The entrypoint gives its workspace to its user, which must not happen to a
	// host directory of someone else's, and fails on a read-only one.
	if slices.ContainsFunc(wanted.Config.Mounts, func(m config.Mount) bool {
		return m.ContainerPath == l.Workspace && (m.ReadOnly || m.HostPath != "" && (!asCaller || !isOurs(m.HostPath)))
	}) {
		l.Workspace = l.Home()
	}
	return l
}

// isOurs reports whether a host file has the owner and the group of this process.
func isOurs(path string) bool {
	var st syscall.Stat_t
	return syscall.Stat(path, &st) == nil && int(st.Uid) == os.Getuid() && int(st.Gid) == os.Getgid()
}
