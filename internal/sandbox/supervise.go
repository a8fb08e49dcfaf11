package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
	"sallyport/internal/wait"
)

// run is the time from one start of a sandbox to its stop.
type run struct {
	ctx    context.Context // ends with the run, or when the launcher stops watching it
	cancel context.CancelFunc

	ended   chan struct{} // closed once the next two are set
	exit    runtime.Exit
	missing bool // the runtime no longer has the sandbox
}

func (r *run) hasEnded() bool { return r != nil && wait.IsClosed(r.ended) }

// listing returns what a runtime had when the fleet began.
type listing func() (map[string]runtime.Instance, error)

// adopt takes over a stored sandbox. The caller holds opMu. For a stopped one it also holds
// sidecarMu, which adopt releases once it knows whether that is true: until then a
// tightening must not count the sandbox as offline.
func (s *Sandbox) adopt(list listing) {
	if here := string(s.fleet.Home); s.Stored().Home != here { // it has been moved, or an older launcher stored none
		s.editUnsaved(func(stored *store.Sandbox) { stored.Home = here })
		_ = s.save() // else the next launcher does the same
	}
	switch s.currentState() {
	case removing:
		_ = s.remove(unrecorded) // else the sweep does
		return
	case interrupted:
		if instances, err := list(); err == nil { // else the sweep does
			found, here := instances[s.instance]
			_ = s.settleCreation(found.Unused || !here)
		}
		return
	case stopped:
		if instances, _ := list(); instances[s.instance].Linked {
			s.resume()
		} else { // if the runtime is away, the sweep finds out
			s.setOffline()
			s.unlockSidecar()
		}
	case aborting:
		s.abort()
	case running:
		s.adoptRunning()
	}
	s.expectOwner()
}

func (s *Sandbox) adoptRunning() {
	done := s.awaitTurn(s.ctx)
	s.reconnectSidecar()
	done()
	r := s.supervise()
	s.fleet.Go(func() { s.upgradeSidecar(r.ctx) })
}

// supervise watches the run that has just begun, and keeps a sidecar behind it. The
// caller holds opMu.
func (s *Sandbox) supervise() *run {
	r := &run{ended: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	s.run = r
	s.fleet.Go(func() { s.keepSidecar(r.ctx) })
	s.fleet.Go(func() { s.awaitEnd(r) })
	return r
}

// endRun stops watching the sandbox. The caller holds opMu.
func (s *Sandbox) endRun() {
	if s.run != nil {
		s.run.cancel()
		s.run = nil
	}
	s.fleet.hooks.Stopped(s)
}

func (s *Sandbox) awaitEnd(r *run) {
	exit, err := s.runtime.Wait(r.ctx, s.instance)
	for pause := time.Second / 4; err != nil && !errors.Is(err, errkind.Gone); pause = min(2*pause, wait.MaxPause) {
		if !wait.Sleep(r.ctx, pause) { // the engine is away
			return
		}
		exit, err = s.runtime.Wait(r.ctx, s.instance)
	}
	r.exit, r.missing = exit, err != nil
	close(r.ended)
	r.cancel()

	s.opMu.Lock()
	defer s.opMu.Unlock()
	if s.run == r && s.fleet.Err() == nil {
		s.handleEnd(r.exit, r.missing)
	}
}

// catchUp handles an end that the supervisor has yet to see, as just after a reboot.
// errkind.Gone means that the sandbox has been removed. The caller holds opMu.
func (s *Sandbox) catchUp(ctx context.Context) error {
	instances, err := s.runtime.List(ctx)
	found, here := instances[s.instance]
	switch {
	case err != nil && !here:
		return errkind.Unavailable.Errorf("%w", err)
	case !here && !s.OnOurEndpoint():
		return errkind.Conflict.Errorf("the sandbox %s is on the engine at %s; restart the daemon with that one", s.ID(), s.Stored().Endpoint)
	case found.Running || !s.is(running):
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	exit, err := s.runtime.Wait(ctx, s.instance)
	if err != nil && !errors.Is(err, errkind.Gone) {
		return errkind.Unavailable.Errorf("%w", err)
	}
	s.handleEnd(exit, err != nil)
	if s.is(removed) {
		return s.errRemoved()
	}
	return nil
}

// OnOurEndpoint reports whether the runtime would have the sandbox if it existed.
func (s *Sandbox) OnOurEndpoint() bool {
	endpoint := s.runtime.Endpoint()
	return endpoint == "" || endpoint == s.Stored().Endpoint
}

// handleEnd deals with a running sandbox that has stopped, or that the runtime no longer
// has. The caller holds opMu.
func (s *Sandbox) handleEnd(exit runtime.Exit, missing bool) {
	s.endRun()
	switch {
	case !missing:
		s.handleStop(store.Exit(exit))
	case s.OnOurEndpoint(): // it was removed by hand
		s.discard(vanished)
	default:
		slog.Warn("a sandbox is on another engine", "sandbox", s.ID(), "engine", s.Stored().Endpoint)
		s.enter(elsewhere)
	}
}

// handleStop keeps the sandbox's files and takes its sidecar away. Only then is the stop
// stored, so that after a crash the next launcher does it again.
func (s *Sandbox) handleStop(exit store.Exit) {
	s.lockSidecar()
	s.finish() // so that the log is complete when the stop shows
	s.RecordExit(exit)
	s.editUnsaved(func(stored *store.Sandbox) {
		stored.Exit = &exit
		stored.Spec.Config.Network.Learn, stored.Spec.Flags.Learn = false, false // which is for one run
	})
	s.setOffline() // last, for mayRunUnseen
	s.enter(stopping)
	s.unlockSidecar()
	if s.Stored().Spec.Foreground { // it is about to be removed, sidecar and all
		return
	}
	s.unlinkStopped()
}

// unlinkStopped takes a sandbox from stopping to stopped. The caller holds opMu.
func (s *Sandbox) unlinkStopped() {
	s.retryInBackground(stopping, "cannot remove a stopped sandbox's sidecar yet", func() error {
		if err := s.shutDown(s.runtime.Unlink); err != nil {
			return err
		}
		s.enter(stopped)
		_ = s.save()              // else the next launcher finds out
		s.fleet.leftover.Notify() // a removal by hand looks like a stop at first
		return nil
	})
}

// retryInBackground calls try, and after a failure repeats it until it succeeds or the
// sandbox leaves that state. The caller holds opMu, and so does try.
func (s *Sandbox) retryInBackground(while state, warning string, try func() error) {
	err := try()
	if err == nil || s.ctx.Err() != nil {
		return
	}
	slog.Warn(warning, "sandbox", s.ID(), "error", err)
	s.fleet.Go(func() {
		wait.Retry(s.ctx, func() bool {
			s.opMu.Lock()
			defer s.opMu.Unlock()
			return s.ctx.Err() != nil || !s.is(while) || try() == nil
		})
	})
}
