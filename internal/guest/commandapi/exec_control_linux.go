package commandapi

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
)

// stopWait bounds the wait for a process that even SIGKILL does not end.
const stopWait = 5 * time.Second

func (a *API) write(w http.ResponseWriter, r *http.Request, req commands.WriteRequest) (any, error) {
	yield, err := yieldTime(req.YieldMS, commands.DefaultWriteYield)
	if err != nil {
		return nil, err
	}
	p, err := a.findProcess(r)
	if err != nil {
		return nil, err
	}
	from, err := p.offsets(req.StdoutOffset, req.StderrOffset)
	if err != nil {
		return nil, err
	}
	input, err := decodeInput(p.encoding, req.Input)
	if err != nil {
		return nil, err
	}
	if err := p.Type(input); errors.Is(err, job.ErrInputFull) {
		return nil, agentproto.CommandErrorf(commands.CodeBusy, "%v", err)
	} else if err != nil {
		// Input for a process that is just ending is answered with its result.
		p.Wait(r.Context(), time.After(job.Grace))
		if p.Running() {
			return nil, agentproto.CommandErrorf(commands.CodeStdinClosed, "%v; poll with empty input, or stop it", err)
		}
	}
	if req.CloseStdin {
		p.EndInput()
	}
	return a.nextResult(w, r, p, time.After(yield), from)
}

// feed copies the request's body to a process's stdin.
func (a *API) feed(w http.ResponseWriter, r *http.Request) (_ any, err error) {
	defer func() {
		if err != nil { // else the reply would wait for more of the body
			w.Header().Set("Connection", "close")
		}
	}()
	p, err := a.findProcess(r)
	if err != nil {
		return nil, err
	}
	offset, err := offsetIn(r, "offset")
	if err != nil {
		return nil, err
	}
	total, err := p.Feed(r.Context(), r.Body, offset)
	switch {
	case errors.Is(err, job.ErrInputClosed):
		return nil, agentproto.CommandErrorf(commands.CodeStdinClosed, "the command has ended or its stdin is closed, after %d bytes of input", total)
	case errors.Is(err, job.ErrInputGap):
		return nil, invalidf("offset must be from 0 to %d, which is how much input the process has been given", total)
	case err != nil:
		return nil, invalidf("the input was cut short after %d bytes, and stdin stays open: %.200v", total, err)
	}
	if r.URL.Query().Get("close") == "true" {
		p.EndInput()
	}
	return commands.StdinResult{StdinOffset: total}, nil
}

func parseSignal(name string) (syscall.Signal, error) {
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if sig == 0 {
		return 0, invalidf("unknown signal %.32q: give a name, such as INT, TERM, HUP or KILL", name)
	}
	return sig, nil
}

func (a *API) stop(w http.ResponseWriter, r *http.Request, req commands.StopRequest) (any, error) {
	sig, err := parseSignal(cmp.Or(req.Signal, "TERM"))
	if err != nil {
		return nil, err
	}
	grace, err := duration("grace_ms", *cmp.Or(req.GraceMS, commands.Milliseconds(job.Grace)), commands.MaxYield)
	if err != nil {
		return nil, err
	}
	p, err := a.findProcess(r)
	switch {
	case err != nil:
		return nil, err
	case p.own() != nil:
		p.own().StopWith(sig, grace)
	case req != commands.StopRequest{}:
		return nil, invalidf("a command in a scope is stopped in a way that keeps its shell, so it takes no signal or grace_ms")
	default:
		go p.Stop() // it waits
	}
	return a.nextResult(w, r, p, time.After(grace+stopWait), nil)
}

func (a *API) signal(_ http.ResponseWriter, r *http.Request, req commands.SignalRequest) (any, error) {
	sig, err := parseSignal(req.Signal)
	if err != nil {
		return nil, err
	}
	p, err := a.findProcess(r)
	if err != nil {
		return nil, err
	} else if p.own() == nil {
		return nil, invalidf("a command in a scope takes no signal; write Ctrl-C to it, or stop it")
	}
	p.own().Signal(sig)
	return nil, nil
}

func (a *API) resize(_ http.ResponseWriter, r *http.Request, req commands.ResizeRequest) (any, error) {
	p, err := a.findProcess(r)
	switch {
	case err != nil:
		return nil, err
	case req.Rows == 0 || req.Cols == 0:
		return nil, invalidf("rows and cols must both be at least 1")
	case !p.terminal:
		return nil, invalidf("the process %s was not started with terminal, so it has no size", p.id)
	}
	_ = p.own().Resize(agentproto.Size{Rows: req.Rows, Cols: req.Cols}) // fails only once the command has ended
	return nil, nil
}

// remove keeps the process's place until it has ended.
func (a *API) remove(_ http.ResponseWriter, r *http.Request) (any, error) {
	p, err := a.findProcess(r)
	if err != nil {
		return nil, err
	}
	if own := p.own(); own != nil {
		own.StopWith(unix.SIGKILL, 0)
	} else {
		go p.Stop()
	}
	select {
	case <-p.Done():
	case <-time.After(stopWait):
	}
	a.processes.forget(p)
	return nil, nil
}
