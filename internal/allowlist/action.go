package allowlist

import "net/url"

// maxActionPath is as much of a path as a person can be expected to read.
const maxActionPath = 256

// Action is a request as a person is asked about it, and as the answer is kept: one
// method and one path, never a pattern. The zero Action stands for the host itself.
type Action struct {
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"` // normal, and escaped to plain ASCII
}

// Action returns r in that form. ok is false if it is ambiguous, or unfit to be shown.
func (r Request) Action() (a Action, ok bool) {
	method, methodErr := ParseMethod(string(r.Method))
	path, pathErr := NormalPath(r.Path)
	a = Action{string(method), (&url.URL{Path: path}).EscapedPath()}
	if methodErr != nil || pathErr != nil || method != r.Method || r.Override != "" || len(a.Path) > maxActionPath {
		return Action{}, false
	}
	return a, true
}

// Request returns a request whose action is a.
func (a Action) Request() Request { return Request{Method: Method(a.Method), Path: a.Path} }

// AboutHost reports whether a stands for the host itself.
func (a Action) AboutHost() bool { return a == Action{} }

// ValidAction reports whether a is zero, or what Request.Action returns.
func (a Action) ValidAction() bool {
	again, _ := a.Request().Action()
	return again == a
}

// On describes a at a host, as "GET example.org:443/path".
func (a Action) On(host string) string {
	if a.AboutHost() {
		return host
	}
	return a.Method + " " + host + a.Path
}

// ActionAt is an action on one host and port.
type ActionAt struct {
	Host Rule
	Action
}
