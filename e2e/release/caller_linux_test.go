package release

import (
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/release/shape"
)

// The zero Transport uses no proxy.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

// A caller makes HTTP requests, and adds each exchange to its facts.
type caller struct {
	t      *testing.T
	facts  shape.Facts
	base   string
	header http.Header
	query  string // is added to every request's
}

// with returns a caller that sets one more header.
func (c caller) with(name, value string) caller {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

// quiet returns a caller that adds no facts, for polling.
func (c caller) quiet() caller {
	c.facts = shape.Facts{}
	return c
}

// argument is the value of a path parameter, as in "GET /v1/sandboxes/{box}".
var argument = regexp.MustCompile(`\{([^}]+)\}`)

// open sends a request, and ends the test unless the reply has this status. The caller closes its body.
func (c caller) open(status int, route, body string) (reply *http.Response, place string) {
	c.t.Helper()
	method, target, _ := strings.Cut(argument.ReplaceAllString(route, "$1"), " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.base+target, strings.NewReader(body))
	lab.Check(c.t, err)
	request.Header, request.URL.RawQuery = c.header.Clone(), strings.Trim(request.URL.RawQuery+"&"+c.query, "&")
	if isJSON(body) {
		request.Header.Set("Content-Type", "application/json")
	}
	reply, err = httpClient.Do(request)
	lab.Check(c.t, err)
	if reply.StatusCode != status {
		text, _ := io.ReadAll(reply.Body)
		c.t.Fatalf("%s %.300q: want status %d, got %d: %s", route, body, status, reply.StatusCode, text)
	}

	query := request.URL.Query()
	if status >= http.StatusBadRequest { // what was refused is no promise
		query, body = nil, ""
	}
	place = fmt.Sprint(c.addRequest(route, query, body), " ", status)
	c.facts.Add(place, shape.Exists)
	if kind := mediaType(reply); kind != "" {
		c.facts.Add(place+" reply", "as "+kind)
	}
	return reply, place + " reply"
}

// addRequest adds a request that was accepted, and returns its route's place.
func (c caller) addRequest(route string, query url.Values, body string) (place string) {
	place, _, _ = strings.Cut(argument.ReplaceAllString(route, "{}"), "?")
	c.facts.Add(place, shape.Exists)
	for name := range query {
		c.facts.Add(place+" query:"+name, shape.Exists)
	}
	if isJSON(body) {
		c.facts.AddRequest(place+" request", decode(c.t, body))
	}
	return place
}

func isJSON(body string) bool { return strings.HasPrefix(body, "{") }

// text is open, and returns the reply's body.
func (c caller) text(status int, route, body string) string {
	c.t.Helper()
	return c.read(c.open(status, route, body))
}

// read returns the body of a reply from open, and closes it.
func (c caller) read(reply *http.Response, place string) string {
	c.t.Helper()
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	lab.Check(c.t, err)
	if strings.HasSuffix(mediaType(reply), "json") {
		for _, value := range decodeAll(c.t, string(text)) {
			c.facts.AddReply(place, value)
		}
	}
	return string(text)
}

// json is text for a reply that is JSON, and returns it decoded.
func (c caller) json(status int, route, body string) any {
	c.t.Helper()
	return decode(c.t, c.text(status, route, body))
}

// A call is a request and the status of its reply.
type call struct {
	status      int
	route, body string
}

// all makes calls in order, with a prefix before each one's path.
func (c caller) all(prefix string, calls []call) {
	c.t.Helper()
	for _, call := range calls {
		c.text(call.status, strings.Replace(call.route, " ", " "+prefix, 1), call.body)
	}
}

func mediaType(reply *http.Response) string {
	kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")) // empty if there is none
	return kind
}
