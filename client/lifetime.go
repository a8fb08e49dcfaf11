package client

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"sallyport/api"
)

// SetTTL has the sandbox expire that long from now, rounded up to a second, or never if ttl is 0.
func (s *Sandbox) SetTTL(ctx context.Context, ttl time.Duration) (api.Sandbox, error) {
	if ttl < 0 {
		return api.Sandbox{}, fmt.Errorf("the lifetime %v is negative; give 0 for no limit", ttl)
	}
	seconds := int((ttl + time.Second - 1) / time.Second)
	return call[api.Sandbox](ctx, s.client, http.MethodPut, s.path("/ttl"), api.TTLRequest{TTLSeconds: &seconds})
}

// Untie lets a tied sandbox outlast its caller. Its expiry stays.
func (s *Sandbox) Untie(ctx context.Context) error {
	return s.client.Call(ctx, http.MethodDelete, s.path("/tie"), nil, nil)
}
