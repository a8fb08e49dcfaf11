package store

import "time"

// Began returns when the sandbox's lifetime began. One from the warm pool was pulled before its creation.
func (s *Sandbox) Began() time.Time {
	if s.Pulled.After(s.Created) {
		return s.Pulled
	}
	return s.Created
}

// Expires returns when the sandbox is to be removed, or the zero time if never.
func (s *Sandbox) Expires() time.Time {
	ttl := s.Spec.TTL
	if s.TTL != nil {
		ttl = *s.TTL
	}
	if ttl == 0 {
		return time.Time{}
	}
	return s.Began().Add(ttl)
}

// IsTied reports whether the sandbox is to be removed once its caller has gone.
func (s *Sandbox) IsTied() bool { return s.Spec.Tied && !s.Untied }
