package sandbox

// HoldSidecar keeps every order from the sidecar, as slow work on it would.
func (s *Sandbox) HoldSidecar() (release func()) {
	s.lockSidecar()
	return s.unlockSidecar
}
