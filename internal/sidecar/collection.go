package sidecar

import "time"

// AwaitCollection returns once a launcher has stopped the proxy, stored its last records and left.
// It returns at once if none has ever connected, and so none expects any.
func (s *Sidecar) AwaitCollection() {
	for s.launcher.Load() != nil && !s.collected() {
		time.Sleep(reportInterval)
	}
}

// collected waits for the present session to end.
func (s *Sidecar) collected() bool {
	s.serving.Lock()
	defer s.serving.Unlock()
	return s.finished && s.backlog.len() == 0
}
