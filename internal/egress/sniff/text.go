package sniff

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const h2Line = "PRI * HTTP/2.0\r\n"

var commonMethods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "CONNECT", "TRACE", "PRI"}

// isBlank covers every byte that some server takes for a space in a request line.
func isBlank(c byte) bool {
	return c == ' ' || c >= '\t' && c <= '\r' || c >= 0x1c && c <= 0x1f || c == 0x85 || c == 0xa0
}

// classifyText looks for an SSH banner or an HTTP request line.
func classifyText(b []byte) Result {
	if bytes.HasPrefix(b, []byte(h2Line)) {
		return Result{Protocol: H2C, Certainty: Settled}
	}
	// A banner is also a valid method, so it counts only once it is no request line.
	r := classifyRequest(b)
	if r == raw && (bytes.HasPrefix(b, []byte("SSH-2.0-")) || bytes.HasPrefix(b, []byte("SSH-1.99-"))) {
		r.Protocol = SSH
	}
	return r
}

func classifyRequest(b []byte) Result {
	b = b[span(b, isBlank):]
	n := span(b, func(c byte) bool { return httpguts.IsTokenRune(rune(c)) })
	if n < len(b) && !isBlank(b[n]) {
		return raw
	}
	method := string(b[:n])
	line, rest, whole := bytes.Cut(b[n:], []byte("\n"))
	if !whole {
		common := func(m string) bool { return m == method || n > 0 && n == len(b) && strings.HasPrefix(m, method) }
		if slices.ContainsFunc(commonMethods, common) {
			return Result{Protocol: HTTP, Certainty: Likely}
		}
		return Result{Protocol: HTTP, Certainty: Possible}
	}
	// The last word is the version or, in HTTP/0.9, the target, which may name a
	// host and which some servers let headers follow.
	for len(line) > 0 && isBlank(line[len(line)-1]) {
		line = line[:len(line)-1]
	}
	start := len(line)
	for start > 0 && !isBlank(line[start-1]) {
		start--
	}
	last := strings.ToUpper(string(line[start:]))
	simple := slices.Contains(commonMethods, method) && span(line, isBlank) == start &&
		(strings.HasPrefix(last, "/") || strings.Contains(last, "://"))
	if strings.HasPrefix(last, "HTTP/") || simple {
		return Result{Protocol: HTTP, Certainty: Settled, Name: firstHost(rest)}
	}
	return raw
}

func span(b []byte, in func(byte) bool) int {
	for i, c := range b {
		if !in(c) {
			return i
		}
	}
	return len(b)
}

// firstHost finds the Host among the header lines that have arrived. It serves
// as a label only: where the name must hold, net/http parses every request.
func firstHost(headers []byte) string {
	for line := range bytes.Lines(headers) {
		key, value, ok := bytes.Cut(line, []byte(":"))
		if !ok || !bytes.HasSuffix(line, []byte("\n")) {
			break
		}
		if bytes.EqualFold(key, []byte("host")) {
			return string(bytes.TrimSpace(value))
		}
	}
	return ""
}
