package sandbox

import "sallyport/internal/approval"

// Prompts returns the pending prompts, oldest first. While the sandbox is reconnecting they
// are not complete: its sidecar may still hold others.
func (s *Sandbox) Prompts() (prompts []approval.Prompt, complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status.Prompts, s.state != running || s.session.hasPolicy()
}
