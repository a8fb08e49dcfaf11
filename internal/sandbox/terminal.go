package sandbox

import (
	"context"
	"io"
	"strings"
	"time"

	"sallyport/internal/control"
	"sallyport/internal/spec"
)

// attachTime is how long a new session's connections are held for a terminal that has yet to attach.
const attachTime = 5 * time.Second

// hasSession reports whether the main command has a terminal that outlasts its clients.
func hasSession(wanted spec.Spec) bool { return wanted.Session && wanted.Terminal != nil }

// writeScreen writes the last lines of a running session's screen, or with 0 all of them.
func (s *Sandbox) writeScreen(ctx context.Context, lines int, w io.Writer) error {
	screen, err := s.agent.ScreenText(ctx)
	if err != nil {
		return err
	}
	for extra := strings.Count(screen, "\n") - lines; lines > 0 && extra > 0; extra-- {
		_, screen, _ = strings.Cut(screen, "\n")
	}
	_, err = io.WriteString(w, screen)
	return err
}

// AddApprover is Fleet.AddApprover for a person who sees only this sandbox's prompts.
func (s *Sandbox) AddApprover() (leave func()) {
	s.approvers.Add(+1)
	s.tellAttendance() // even if it is not the first, whose order may still be on its way
	return func() {
		if s.approvers.Add(-1) == 0 {
			s.tellAttendance()
		}
	}
}

func (s *Sandbox) tellAttendance() {
	if s.currentSession() != nil { // else its first policy says so
		_ = s.orderIfConnected(control.Order{}) // a failure ends the session
	}
}

// expectTerminal is for a session that is about to start, and may connect before its terminal is attached.
// The caller calls started when it has.
func (s *Sandbox) expectTerminal() (started func()) {
	if !hasSession(s.Stored().Spec) {
		return func() {}
	}
	leave := s.AddApprover()
	return func() { time.AfterFunc(attachTime, leave) }
}
