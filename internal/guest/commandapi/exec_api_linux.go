package commandapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
)

// stopWait bounds the wait for a process that even SIGKILL does not end.
const stopWait = 5 * time.Second

// API is the routes and their processes.
type API struct {
	host       job.Host
	othersBusy func() bool
	processes  table
	scopes     scopes
}

// Register adds the routes to mux. othersBusy reports on the commands of other routes.
func Register(mux *http.ServeMux, host job.Host, othersBusy func() bool) *API {
	a := &API{host: host, othersBusy: othersBusy}
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request) error{
		"POST " + agentproto.CommandsPrefix + "exec":                 a.exec,
		"POST " + agentproto.CommandsPrefix + "exec/stream":          a.execStream,
		"POST " + agentproto.CommandsPrefix + "run_bash":             a.runBash,
		"POST " + agentproto.CommandsPrefix + "run_python":           a.runPython,
		"GET " + agentproto.CommandsPrefix + "activity":              a.activity,
		"GET " + agentproto.CommandsPrefix + "processes":             a.list,
		"POST " + agentproto.CommandsPrefix + "processes/{id}/stdin": a.write,
		"POST " + agentproto.CommandsPrefix + "processes/{id}/stop":  a.stop,
		"GET " + agentproto.CommandsPrefix + "processes/{id}/stream": a.stream,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil {
				refusal, ok := errors.AsType[*commands.Error](err)
				if !ok {
					refusal = agentproto.CommandErrorf(commands.CodeCannotStart, "%v", err)
				}
				send(w, refusal.Code.HTTPStatus(), refusal)
			}
		})
	}
	return a
}

// Close kills the processes.
func (a *API) Close() {
	a.processes.close()
	a.scopes.close()
}

func (a *API) exec(w http.ResponseWriter, r *http.Request) error {
	var req commands.ExecRequest
	if err := decode(w, r, &req); err != nil {
		return err
	}
	yield, err := yieldTime(req.YieldMS, commands.DefaultExecYield)
	if err != nil {
		return err
	}
	p, err := a.startExec(r.Context(), req, false)
	if err != nil {
		return err
	}
	a.firstResult(r.Context(), w, p, time.After(yield))
	return nil
}

func (a *API) runBash(w http.ResponseWriter, r *http.Request) error {
	var req commands.RunBashRequest
	if err := decode(w, r, &req); err != nil {
		return err
	}
	p, err := a.startOneShot(req.Command, req.TimeoutMS, func(site job.Site) (job.Program, error) {
		return job.ShellProgram(site.Shell(), false, req.Command), nil
	})
	if err == nil {
		a.firstResult(r.Context(), w, p, nil)
	}
	return err
}

func (a *API) runPython(w http.ResponseWriter, r *http.Request) error {
	var req commands.RunPythonRequest
	if err := decode(w, r, &req); err != nil {
		return err
	}
	p, err := a.startOneShot(req.Code, req.TimeoutMS, func(site job.Site) (job.Program, error) {
		python := site.Find("python3", "python")
		if python == "" {
			return job.Program{}, errors.New("the sandbox has no python3 or python on its PATH; use an image with Python")
		}
		return job.PythonProgram(python, req.Code), nil
	})
	if err == nil {
		a.firstResult(r.Context(), w, p, nil)
	}
	return err
}

// firstResult stops a process whose caller left without learning its id.
func (a *API) firstResult(ctx context.Context, w http.ResponseWriter, p *process, yield <-chan time.Time) {
	p.Wait(ctx, yield)
	if ctx.Err() != nil {
		p.Stop()
		<-p.Done()
	}
	send(w, http.StatusOK, a.processes.collect(p))
}

func (a *API) write(w http.ResponseWriter, r *http.Request) error {
	var req commands.WriteRequest
	if err := decode(w, r, &req); err != nil {
		return err
	}
	yield, err := yieldTime(req.YieldMS, commands.DefaultWriteYield)
	if err != nil {
		return err
	}
	p, err := a.processes.find(r.PathValue("id"))
	if err != nil {
		return err
	}
	// Input for a process that has just ended is answered with its result.
	if err := p.Type(req.Input); errors.Is(err, job.ErrInputFull) {
		return agentproto.CommandErrorf(commands.CodeBusy, "%v", err)
	} else if err != nil {
		if p.Wait(r.Context(), time.After(job.Grace)); p.Running() {
			return agentproto.CommandErrorf(commands.CodeStdinClosed, "%v; poll with empty input, or stop it", err)
		}
	}
	if req.CloseStdin {
		p.endInput()
	}
	a.nextResult(r.Context(), w, p, yield)
	return nil
}

func (a *API) stop(w http.ResponseWriter, r *http.Request) error {
	p, err := a.processes.find(r.PathValue("id"))
	if err == nil {
		p.Stop()
		a.nextResult(r.Context(), w, p, stopWait)
	}
	return err
}

// nextResult leaves the output for another call if this one's caller has left.
func (a *API) nextResult(ctx context.Context, w http.ResponseWriter, p *process, yield time.Duration) {
	if p.Wait(ctx, time.After(yield)); ctx.Err() == nil {
		send(w, http.StatusOK, a.processes.collect(p))
	}
}

func (a *API) list(w http.ResponseWriter, _ *http.Request) error {
	send(w, http.StatusOK, a.processes.list())
	return nil
}

func (a *API) activity(w http.ResponseWriter, _ *http.Request) error {
	busy := slices.ContainsFunc(a.processes.list().Processes, func(p commands.Process) bool { return p.Running })
	send(w, http.StatusOK, commands.Activity{Busy: busy || a.othersBusy()})
	return nil
}

func yieldTime(ms *int64, usual time.Duration) (time.Duration, error) {
	if ms == nil {
		return usual, nil
	}
	return duration("yield_ms", *ms, commands.MaxYield)
}

func duration(name string, ms int64, most time.Duration) (time.Duration, error) {
	if ms < 0 || ms > most.Milliseconds() {
		return 0, agentproto.CommandErrorf(commands.CodeInvalid, "%s must be from 0 to %d", name, most.Milliseconds())
	}
	return time.Duration(ms) * time.Millisecond, nil
}

func decode(w http.ResponseWriter, r *http.Request, v any) error {
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, commands.MaxRequest))
	body.DisallowUnknownFields() // a misspelt "user" must not mean the default one
	err := body.Decode(v)
	// Looking past the value also lets the server notice a caller that leaves.
	if err == nil && body.More() {
		err = errors.New("it has more than one JSON value")
	}
	if err != nil {
		return agentproto.CommandErrorf(commands.CodeInvalid, "reading the request: %.200v", err)
	}
	return nil
}

func send(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = encoder(w).Encode(v) // nobody is left to tell
}

func encoder(w http.ResponseWriter) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}
