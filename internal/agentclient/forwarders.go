package agentclient

import "net/http"

// NewCommands is NewClient(rt, baseURL, "").Commands().
func NewCommands(rt http.RoundTripper, baseURL string) *Commands {
	return NewClient(rt, baseURL, "").Commands()
}

// NewFiles is NewClient(rt, baseURL, "").Files().
func NewFiles(rt http.RoundTripper, baseURL string) *Files { return NewClient(rt, baseURL, "").Files() }
