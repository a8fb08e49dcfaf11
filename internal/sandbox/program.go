package sandbox

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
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
}

func (d *document) isAIO() bool {
	c := d.Spec.Config
	return c.Profile == config.ProfileAIO || c.Profile == config.ProfileAuto && !d.isProcess() && aio.IsImage(c.Image, d.Image.Entrypoint)
}

// program returns what to run. again is for a sandbox that has run before: its
// image's own command is a service and starts anew, but the user's never does.
func (d *document) program(again bool) (program, error) {
	s := d.Spec
	p := program{defaults: d.defaults()}
	p.defaults.Env = append(p.defaults.Env, sshAgentEnv(s)...)
	main := func(args []string) *agentproto.Command {
		return &agentproto.Command{ID: agentproto.MainCommand, Main: true, Detached: !s.Foreground, Args: args, Terminal: s.Terminal}
	}
	own := slices.Concat(d.Image.Entrypoint, d.Image.Cmd)
	given := len(s.Command) > 0

	if !d.isAIO() {
		switch {
		case s.Idle || given && again:
		case given:
			p.first = main(s.Command)
		case len(own) == 0:
			return p, errkind.Invalid.Errorf("the image %s has no command of its own; give one after --", s.Config.Image)
		default:
			p.first = main(own)
		}
		return p, nil
	}

	if len(own) == 0 {
		return p, errkind.Invalid.Errorf("the image %s has no entrypoint, so it cannot be AIO's; set sandbox.profile to plain", s.Config.Image)
	}
	launch := d.aioLaunch()
	user, env := launch.User()
	p.defaults.User, p.defaults.Caller, p.defaults.Env = cmp.Or(s.User, user), nil, append(env, p.defaults.Env...)
	p.defaults.Dir = cmp.Or(s.Dir, p.defaults.Workspace)
	// A foreground entrypoint shows its own progress, and needs a reader at once.
	p.first, p.await = main(own), !s.Foreground
	if s.Idle || given && !again {
		p.first, p.await = &agentproto.Command{ID: agentproto.MainCommand, Main: true, Detached: true, Args: own}, true
	}
	if given && !again {
		p.first.ID, p.first.Main, p.first.Log, p.last = serviceCommand, false, true, main(s.Command)
	}
	p.first.User, p.first.Dir, p.first.Env = "0:0", cmp.Or(d.Image.WorkingDir, "/"), launch.Env()
	return p, nil
}

// defaults says how commands run on an image with no profile.
func (d *document) defaults() agentproto.Defaults {
	s := d.Spec
	defaults := agentproto.Defaults{
		User: s.User, Dir: cmp.Or(s.Dir, d.Image.WorkingDir), Workspace: agentproto.DefaultWorkspace,
		Listed:           slices.Sorted(maps.Keys(s.Config.Environment)),
		MaxShellSessions: s.MaxShellSessions, MaxBashSessions: s.MaxBashSessions,
	}
	for _, m := range s.Config.Mounts {
		defaults.Mounts = append(defaults.Mounts, agentproto.Mount{Path: m.ContainerPath, ReadOnly: m.ReadOnly})
	}
	d.addTools(&defaults)
	if s.Idle {
		defaults.Dir = cmp.Or(s.Dir, defaults.Workspace)
	}
	switch {
	case s.User != "":
	case !d.sharesFiles():
		defaults.User = d.Image.User
	case !d.Image.Rootless: // on a rootless engine the caller is root, the default
		defaults.Caller = s.Caller
	}
	return defaults
}

// sharesFiles reports whether what commands write should belong to the caller.
func (d *document) sharesFiles() bool {
	return d.Spec.Caller != nil && slices.ContainsFunc(d.Spec.Config.Mounts, func(m config.Mount) bool { return m.HostPath != "" && !m.ReadOnly })
}

func (d *document) aioLaunch() aio.Launch {
	s := d.Spec
	l := aio.Launch{
		UID: aio.DefaultID, GID: aio.DefaultID, Workspace: agentproto.DefaultWorkspace, Chosen: s.Config.Environment,
		MaxShellSessions: s.MaxShellSessions, MaxBashSessions: s.MaxBashSessions,
	}
	// AIO's user cannot be root, so root's files cannot stay root's.
	asCaller := d.sharesFiles() && s.Caller.UID != 0 && !d.Image.Rootless
	if asCaller {
		l.UID, l.GID = s.Caller.UID, s.Caller.GID
	}
	// The entrypoint gives its workspace to its user, which must not happen to a
	// host directory of someone else's, and fails on a read-only one.
	if slices.ContainsFunc(s.Config.Mounts, func(m config.Mount) bool {
		return m.ContainerPath == l.Workspace && (m.ReadOnly || m.HostPath != "" && !asCaller)
	}) {
		l.Workspace = path.Join("/home", cmp.Or(l.Chosen["USER"], "gem"))
	}
	return l
}
