// Package service starts a sandbox with "restart: always" again whenever it has ended.
//
// No engine does that, since a sandbox must get its policy before its command starts. So it
// happens only while a daemon runs, and the next daemon makes up for the time between.
package service

import (
	"log/slog"
	"maps"
	"time"

	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/text"
	"sallyport/internal/wait"
)

const (
	// The pause before a restart doubles, until a run has lasted for steadyRun.
	firstPause = time.Second
	maxPause   = time.Minute
	steadyRun  = 30 * time.Second

	// pace bounds what a busy fleet costs.
	pace = 200 * time.Millisecond
)

// Keep restarts the fleet's services until it closes.
func Keep(fleet *sandbox.Fleet) {
	ended := map[*sandbox.Sandbox]chan struct{}{} // each wakes that sandbox's keeper
	for {
		changed := fleet.Changed()
		maps.DeleteFunc(ended, func(s *sandbox.Sandbox, _ chan struct{}) bool { return s.Context().Err() != nil })
		for _, s := range fleet.List() {
			if !s.AwaitsRestart() {
				continue
			}
			if ended[s] == nil {
				wake := make(chan struct{}, 1)
				ended[s] = wake
				fleet.Go(func() { keep(s, wake) })
			}
			select {
			case ended[s] <- struct{}{}:
			default:
			}
		}
		select {
		case <-changed:
		case <-fleet.Context().Done():
		}
		if !wait.Sleep(fleet.Context(), pace) {
			return
		}
	}
}

func keep(s *sandbox.Sandbox, wake <-chan struct{}) {
	note := func(p runtime.Progress) {
		if p.Note != "" {
			slog.Info("a service is starting", "sandbox", s.ID(), "note", text.Clip(p.Note, 500))
		}
	}
	var pause time.Duration
	for started := time.Now(); ; started = time.Now() {
		for !s.AwaitsRestart() {
			select {
			case <-wake:
			case <-s.Context().Done():
				return
			}
		}
		if pause = nextPause(pause, time.Since(started)); !wait.Sleep(s.Context(), pause) {
			return
		}
		if err := s.Restart(s.Context(), note); err != nil && s.Context().Err() == nil {
			slog.Warn("cannot restart a service yet", "sandbox", s.ID(), "error", text.Clip(err.Error(), 500))
		}
	}
}

// nextPause returns how long to wait after a run that lasted so long, and followed that pause.
func nextPause(last, ran time.Duration) time.Duration {
	if ran >= steadyRun {
		return firstPause
	}
	return min(max(2*last, firstPause), maxPause)
}
