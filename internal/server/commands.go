package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"sallyport/api/commands"
	"sallyport/internal/agentclient"
	"sallyport/internal/sandbox"
)

// CommandEvent is a line of a command's stream. The exit has what was blocked.
type CommandEvent struct {
	commands.Event
	*sandbox.Blocks
	Error string `json:"error,omitempty"` // with the type "error", which ends a stream that broke
}

// PortRequest names a port in the sandbox.
type PortRequest struct {
	Port uint16 `json:"port"`
}

// Endpoint is where a sandbox's port is reached on the launcher's machine.
type Endpoint struct {
	Host    string `json:"host"`
	Port    uint16 `json:"port"`
	Address string `json:"address"` // both
}

func onCommands[Request any](s *Server, run func(runner, context.Context, Request) (sandbox.CommandResult, error)) handler {
	return s.inSandbox(func(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
		var body Request
		return s.bodies.read(w, r, &body, func() error {
			result, err := run(runner{s, info}, r.Context(), body)
			return reply(w, result, err)
		})
	})
}

func (s *Server) writeStdin(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	var body commands.WriteRequest
	return s.bodies.read(w, r, &body, func() error {
		result, err := runner{s, info}.Write(r.Context(), r.PathValue("process"), body)
		return reply(w, result, err)
	})
}

func (s *Server) stopProcess(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	result, err := runner{s, info}.Stop(r.Context(), r.PathValue("process"))
	return reply(w, result, err)
}

func (s *Server) listProcesses(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	c, err := runner{s, info}.client()
	if err != nil {
		return err
	}
	list, err := c.Processes(r.Context())
	return reply(w, list, err)
}

func (s *Server) execStream(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	var body commands.ExecRequest
	return s.bodies.read(w, r, &body, func() error {
		return runner{s, info}.stream(w, "", func(c *agentclient.Commands, handle func(commands.Event) error) error {
			return c.ExecStream(r.Context(), body, handle)
		})
	})
}

func (s *Server) followProcess(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	process := r.PathValue("process")
	return runner{s, info}.stream(w, process, func(c *agentclient.Commands, handle func(commands.Event) error) error {
		return c.Stream(r.Context(), process, handle)
	})
}

// stream passes on the events that follow gets, one at a time, so that the command
// waits for a slow client.
func (r runner) stream(w http.ResponseWriter, process string, follow func(*agentclient.Commands, func(commands.Event) error) error) error {
	c, since, err := r.begin(process)
	if err != nil {
		return err
	}
	send := func(e CommandEvent) error {
		if err := json.NewEncoder(w).Encode(e); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	}
	begun := false
	err = follow(c, func(e commands.Event) error {
		line := CommandEvent{Event: e}
		switch e.Type {
		case commands.EventStart:
			begun = true
			asAttachment(w, "application/x-ndjson")
			r.server.marks.keep(r.server.Fleet, r.info, e.ProcessID, since.Mark)
		case commands.EventExit:
			blocks, _ := r.blockedSince(since)
			line.Blocks = &blocks
		}
		return send(line)
	})
	if err != nil && begun {
		_ = send(CommandEvent{Event: commands.Event{Type: "error"}, Error: err.Error()})
		abort()
	}
	return err
}

func (s *Server) getNetwork(w http.ResponseWriter, _ *http.Request, info sandbox.Info) error {
	network, err := s.Fleet.Network(info.ID, info.Instance)
	return reply(w, network, err)
}

func (s *Server) exposePort(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	var body PortRequest
	if err := decode(w, r, maxBody, &body); err != nil {
		return err
	}
	const host = "127.0.0.1"
	port, err := s.Fleet.Expose(info.ID, info.Instance, body.Port)
	return reply(w, Endpoint{host, port, fmt.Sprintf("%s:%d", host, port)}, err)
}
