package server

import (
	"cmp"
	"errors"
	"net/http"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/commandapi"
	"sallyport/internal/guest/job"
)

// jobsID stands in server.used for all that the command routes start. No command can have it.
const jobsID = "(jobs)"

func (s *server) commandRoutes(mux *http.ServeMux) {
	host := jobHost{s}
	sessions := commandapi.RegisterAIO(mux, host)
	processes := commandapi.Register(mux, host, func() bool { return sessions.Busy() || s.busy() })
	s.onStop = append(s.onStop, sessions.Close, processes.Close)
}

// busy reports whether a command that needs a client is running.
func (s *server) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.commands {
		if !c.detached && c.process.Running() {
			return true
		}
	}
	return false
}

// jobHost is the server as a job.Host.
type jobHost struct{ *server }

func (h jobHost) Describe() (job.Site, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.siteLocked("")
}

func (h jobHost) Enter(user string) (job.Site, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	site, err := h.siteLocked(user)
	if err == nil {
		h.used[jobsID] = true // from now on, configure must not change files as root
	}
	return site, err
}

func (h jobHost) siteLocked(user string) (job.Site, error) {
	if h.closed {
		return job.Site{}, errors.New("the sandbox is stopping")
	}
	d := h.defaults
	if d == nil {
		// Guessing would run as root what was meant for another user.
		return job.Site{}, errors.New("the sandbox's agent has not been given its default user yet")
	}
	site := job.Site{
		Reaper: h.Reaper, Defaults: h.withTrustListed(d.asked), User: d.user,
		Dir: d.dir, Workspace: cmp.Or(d.asked.Workspace, agentproto.DefaultWorkspace),
	}
	if user != "" {
		var err error
		if site.User, err = h.System.Lookup(user); err != nil {
			return job.Site{}, err
		}
	}
	site.Env, site.Path = h.environ(agentproto.Command{}, site.User)
	if d.asked.Dir == "" {
		_ = site.Chdir(site.Workspace) // if it is gone, the agent's own directory serves
	}
	return site, nil
}
