package api

// MaxTTLSeconds is the longest lifetime that can be asked for: ten years.
const MaxTTLSeconds = 10 * 365 * 24 * 60 * 60

// TTLRequest is the body of PUT /v1/sandboxes/{id}/ttl.
type TTLRequest struct {
	// TTLSeconds is required. The sandbox expires that long from now, or never if it is 0.
	TTLSeconds *int `json:"ttl_seconds"`
}
