package commandapi

import (
	"errors"
	"io"
	"net/http"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
)

// execFormat is the httpjson.Format of the routes under agentproto.CommandsPrefix.
func execFormat(result any, err error) (int, any) {
	if err == nil && result == nil {
		return http.StatusNoContent, nil
	} else if err == nil {
		return http.StatusOK, result
	}
	refusal, ok := errors.AsType[*commands.Error](err)
	if !ok {
		refusal = agentproto.CommandErrorf(commands.CodeCannotStart, "%v", err)
	}
	return refusal.Code.HTTPStatus(), refusal
}

// execRoute decodes the request for serve. An empty body counts as an empty object.
func execRoute[T any](serve func(http.ResponseWriter, *http.Request, T) (any, error)) httpjson.Route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		var req T
		if err := httpjson.Decode(http.MaxBytesReader(w, r.Body, commands.MaxRequest), &req); err != nil && !errors.Is(err, io.EOF) {
			return nil, invalidf("reading the request: %.200v", err)
		}
		return serve(w, r, req)
	}
}

func invalidf(format string, args ...any) error {
	return agentproto.CommandErrorf(commands.CodeInvalid, format, args...)
}

func (a *API) exec(w http.ResponseWriter, r *http.Request, req commands.ExecRequest) (any, error) {
	yield, err := yieldTime(req.YieldMS, commands.DefaultExecYield)
	if err != nil {
		return nil, err
	}
	p, err := a.startExec(r, req, false)
	if err != nil {
		return nil, err
	}
	return a.firstResult(w, r, p, time.After(yield))
}

func (a *API) execStream(w http.ResponseWriter, r *http.Request, req commands.ExecRequest) (any, error) {
	p, err := a.startExec(r, req, true)
	if err != nil {
		return nil, err
	}
	return a.follow(w, r, p, &job.Offsets{})
}

func (a *API) runBash(w http.ResponseWriter, r *http.Request, req commands.RunBashRequest) (any, error) {
	return a.runOneShot(w, r, commands.ExecRequest{Command: req.Command, TimeoutMS: req.TimeoutMS, YieldMS: req.YieldMS}, func(attr proc.Attr) (job.Program, error) {
		return job.ShellProgram(attr.Shell(), false, req.Command), nil
	})
}

func (a *API) runPython(w http.ResponseWriter, r *http.Request, req commands.RunPythonRequest) (any, error) {
	return a.runOneShot(w, r, commands.ExecRequest{Command: req.Code, TimeoutMS: req.TimeoutMS, YieldMS: req.YieldMS}, func(attr proc.Attr) (job.Program, error) {
		python := attr.Find("python3", "python")
		if python == "" {
			return job.Program{}, errors.New("the sandbox has no python3 or python on its PATH; use an image with Python")
		}
		return job.PythonProgram(python, req.Code), nil
	})
}

func level(http.ResponseWriter, *http.Request) (any, error) {
	return agentproto.Level{Level: agentproto.CommandsLevel}, nil
}

func (a *API) list(http.ResponseWriter, *http.Request) (any, error) {
	list := []commands.Process{}
	for _, p := range a.processes.listed() {
		s := p.status()
		list = append(list, commands.Process{ProcessID: p.id, Command: p.command, Running: s.ExitCode == nil, WallTimeMS: s.WallTimeMS})
	}
	return commands.ProcessList{Processes: list}, nil
}

func (a *API) findProcess(r *http.Request) (*process, error) {
	if p := a.processes.get(r.Context(), r.PathValue("id")); p != nil {
		return p, nil
	}
	return nil, agentproto.UnknownProcess(r.PathValue("id"))
}

func yieldTime(ms *int64, fallback time.Duration) (time.Duration, error) {
	if ms == nil {
		return fallback, nil
	}
	return duration("yield_ms", *ms, commands.MaxYield)
}

func duration(field string, ms int64, limit time.Duration) (time.Duration, error) {
	if ms < 0 || ms > limit.Milliseconds() {
		return 0, invalidf("%s must be from 0 to %d", field, limit.Milliseconds())
	}
	return time.Duration(ms) * time.Millisecond, nil
}
