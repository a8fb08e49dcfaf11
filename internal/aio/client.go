package aio

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Client calls the AIO API of one sandbox.
type Client struct {
	rt     http.RoundTripper
	base   string
	header http.Header
}

// NewClient returns a client for the API at baseURL that sends header with
// every call. A nil rt means a transport that ignores proxy variables.
func NewClient(rt http.RoundTripper, baseURL string, header http.Header) *Client {
	if rt == nil {
		rt = &http.Transport{DisableKeepAlives: true}
	}
	return &Client{rt: rt, base: strings.TrimRight(baseURL, "/"), header: header.Clone()}
}

// Sandbox describes the sandbox. It succeeds once the API is ready.
func (c *Client) Sandbox(ctx context.Context) (SandboxInfo, error) {
	var info SandboxInfo
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+"/v1/sandbox", nil)
	if err != nil {
		return info, err
	}
	if c.header != nil {
		req.Header = c.header.Clone()
	}
	resp, err := c.rt.RoundTrip(req)
	if err != nil {
		return info, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return info, fmt.Errorf("GET /v1/sandbox: status %d", resp.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&info)
	return info, err
}

// Close leaves the sandbox running.
func (c *Client) Close() error { return nil }
