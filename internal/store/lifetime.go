package store

import "time"

// Expires returns when the sandbox is to be removed, or the zero time if never.
func (s *Sandbox) Expires() time.Time {
	ttl := s.Spec.TTL
	if s.TTL != nil {
		ttl = *s.TTL
	}
	if ttl == 0 {
		return time.Time{}
	}
	return s.Created.Add(ttl)
}

// IsTied reports whether the sandbox is to be removed once its caller has gone.
func (s *Sandbox) IsTied() bool { return s.Spec.Tied && !s.Untied }
