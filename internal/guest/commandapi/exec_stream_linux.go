package commandapi

import (
	"context"
	"net/http"

	"sallyport/api/commands"
	"sallyport/internal/guest/job"
)

var eventTypes = [...]commands.EventType{job.Stdout: commands.EventStdout, job.Stderr: commands.EventStderr}

func (a *API) execStream(w http.ResponseWriter, r *http.Request) error {
	var req commands.ExecRequest
	if err := decode(w, r, &req); err != nil {
		return err
	}
	p, err := a.startExec(r.Context(), req, true)
	if err == nil {
		a.follow(r.Context(), w, p)
	}
	return err
}

func (a *API) stream(w http.ResponseWriter, r *http.Request) error {
	p, err := a.processes.find(r.PathValue("id"))
	if err != nil {
		return err
	}
	if err := a.processes.claim(p); err != nil {
		return err
	}
	a.follow(r.Context(), w, p)
	return nil
}

// follow streams p, which the caller has claimed. A stream that fails just ends: the
// client knows it by the missing exit event.
func (a *API) follow(ctx context.Context, w http.ResponseWriter, p *process) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	lines := encoder(w)
	emit := func(events ...commands.Event) error {
		for _, e := range events {
			if err := lines.Encode(e); err != nil {
				return err
			}
		}
		return http.NewResponseController(w).Flush()
	}
	err := emit(commands.Event{Type: commands.EventStart, ProcessID: p.id})
	if err == nil {
		err = p.Follow(ctx, commands.Heartbeat, func(chunks []job.Chunk, dropped int64) error {
			if len(chunks) == 0 {
				return emit(commands.Event{Type: commands.EventHeartbeat})
			}
			events := make([]commands.Event, len(chunks))
			for i, c := range chunks {
				events[i] = commands.Event{Type: eventTypes[c.Stream], Data: c.Text}
			}
			events[0].DroppedBytes = dropped
			return emit(events...)
		})
	}
	a.processes.release(p, err == nil)
	if err == nil {
		s := p.status()
		_ = emit(commands.Event{Type: commands.EventExit, ExitCode: s.ExitCode, TimedOut: s.TimedOut, WallTimeMS: s.WallTimeMS})
	}
}
