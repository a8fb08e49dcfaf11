package commandapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"sallyport/internal/aio"
	"sallyport/internal/guest/job"
)

const defaultBashChars = 50_000

var bashSignals = map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGKILL": syscall.SIGKILL, "SIGINT": syscall.SIGINT}

// openBash is idempotent for an id. The caller must leave the session.
func (a *aioAPI) openBash(req aio.BashCreateRequest) (*bashSession, error) {
	if s, ok := a.bashes.find(req.SessionID); ok {
		return s, nil
	}
	site, err := a.host.Enter("")
	if err != nil {
		return nil, err
	}
	if err := site.Chdir(req.ExecDir); err != nil {
		return nil, badRequest(err)
	}
	if path := req.SnapshotPath; path != "" {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !filepath.IsAbs(path) {
			return nil, failf(http.StatusBadRequest, "snapshot_path %.200q is not the absolute path of a file", path)
		}
	}
	return a.bashes.open(req.SessionID, maxBashes(site), &bashSession{site: site, snapshot: req.SnapshotPath})
}

func (a *aioAPI) bashExec(ctx context.Context, req aio.BashExecRequest) (any, error) {
	if err := errors.Join(job.CheckCommand(req.Command), job.CheckEnv(req.Env)); err != nil {
		return nil, badRequest(err)
	}
	if req.ExecDir != "" && !filepath.IsAbs(req.ExecDir) {
		return nil, failf(http.StatusBadRequest, "exec_dir %.200q must be an absolute path", req.ExecDir)
	}
	s, err := a.openBash(aio.BashCreateRequest{SessionID: req.SessionID, ExecDir: req.ExecDir})
	if err != nil {
		return nil, err
	}
	defer s.leave()
	c, err := s.start(req, limit(req.HardTimeout, 0))
	if err != nil {
		return nil, err
	}
	result := aio.BashExecResult{
		SessionID: s.id, CommandID: c.id, Command: req.Command, Status: aio.BashRunning,
		Offset: c.base[job.Stdout], StderrOffset: c.base[job.Stderr],
	}
	if req.AsyncMode {
		return result, nil
	}
	wait := seconds(req.Timeout, 0)
	if !interactive(false, wait) {
		c.Input.End()
	}
	if c.Wait(ctx, job.After(wait)); ctx.Err() != nil && req.SessionID == "" {
		a.bashes.remove(s.id) // nobody knows its id, and it would never make room
	}
	chars := *cmp.Or(req.MaxOutputLength, new(defaultBashChars))
	result.Status, result.ExitCode = c.state()
	e := c.since(c.base)
	result.Stdout, result.Stderr = shown(e, job.Stdout, chars), shown(e, job.Stderr, chars)
	result.Offset, result.StderrOffset = e.Next[job.Stdout], e.Next[job.Stderr]
	if result.ExitCode != nil && req.SessionID == "" {
		c.Output.Shrink(maxOldOutput) // such sessions pile up
	}
	return result, nil
}

// inBash runs serve on the session with id.
func (a *aioAPI) inBash(id string, serve func(*bashSession) (any, error)) (any, error) {
	s, ok := a.bashes.find(id)
	if !ok {
		return nil, errNoBash(id)
	}
	defer s.leave()
	return serve(s)
}

func (a *aioAPI) bashOutput(ctx context.Context, req aio.BashOutputRequest) (any, error) {
	return a.inBash(req.SessionID, func(s *bashSession) (any, error) {
		c, err := s.command(req.CommandID)
		if c == nil {
			return aio.BashOutputResult{SessionID: s.id}, err
		}
		from := job.Offsets{req.Offset, req.StderrOffset}
		if changed := c.Output.Changed(); req.Wait && c.since(from).Text == [2]string{} {
			select {
			case <-changed:
			case <-c.Done():
			case <-ctx.Done():
			case <-time.After(seconds(req.WaitTimeout, defaultWait)):
			}
		}
		// The status comes first: if it is final, the output is complete.
		info := aio.BashCommandInfo{CommandID: c.id, Command: c.text}
		info.Status, info.ExitCode = c.state()
		e := c.since(from)
		return aio.BashOutputResult{
			SessionID: s.id, Command: &info, Stdout: shown(e, job.Stdout, 0), Stderr: shown(e, job.Stderr, 0),
			Offset: e.Next[job.Stdout], StderrOffset: e.Next[job.Stderr],
		}, nil
	})
}

func (a *aioAPI) bashWrite(_ context.Context, req aio.BashWriteRequest) (any, error) {
	return a.inBash(req.SessionID, func(s *bashSession) (any, error) {
		for _, c := range slices.Backward(s.running()) {
			if req.CommandID == "" || req.CommandID == c.id {
				return nil, badRequest(c.Type(req.Input))
			}
		}
		return nil, failf(http.StatusBadRequest, "No running process to write to")
	})
}

func (a *aioAPI) bashKill(ctx context.Context, req aio.BashKillRequest) (any, error) {
	return a.inBash(req.SessionID, func(s *bashSession) (any, error) {
		sig, ok := bashSignals[cmp.Or(req.Signal, "SIGTERM")]
		if !ok {
			return nil, failf(http.StatusBadRequest, "unknown signal %.32q: use SIGTERM, SIGKILL or SIGINT", req.Signal)
		}
		running := s.running()
		for _, c := range running {
			c.Kill(sig)
		}
		for _, c := range running {
			c.Wait(ctx, time.After(job.Grace)) // so that the next call usually sees the end
		}
		return nil, nil
	})
}

func (a *aioAPI) bashCreate(_ context.Context, req aio.BashCreateRequest) (any, error) {
	s, err := a.openBash(req)
	if err != nil {
		return nil, err
	}
	defer s.leave()
	return s.info(), nil
}

func (a *aioAPI) bashList(*http.Request) (any, error) {
	list := []aio.BashSessionInfo{}
	for _, s := range a.bashes.all() {
		list = append(list, s.info())
	}
	slices.SortFunc(list, func(a, b aio.BashSessionInfo) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return list, nil
}

func (a *aioAPI) bashClose(r *http.Request) (any, error) {
	a.bashes.remove(r.PathValue("id"))
	return nil, nil
}
