package web

import (
	"bufio"
	"bytes"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
)

func parse(head string) (*http.Request, error) {
	return http.ReadRequest(bufio.NewReader(strings.NewReader(head)))
}

// Whatever the client writes, the next hop reads the judged host and the same path and query.
func FuzzOutboundURL(f *testing.F) {
	for _, target := range []string{
		"/", "*", "/a%2Fb?c=%zz", "//b.test/x", "//b.test/{x}", "/?", "/@b.test", "http://a.test", "http://a.test?x/y",
		"http://b.test@a.test:81//x?y", "HTTP://a.test/é", "http:/x//y", "http:x",
	} {
		f.Add(target)
	}
	judged, _ := allowlist.ParseTarget("a.test", 80)
	f.Fuzz(func(t *testing.T, target string) {
		in, err := parse("GET " + target + " HTTP/1.1\r\nHost: a.test\r\n\r\n")
		if err != nil || in.RequestURI != target {
			return
		}
		if _, err := (&session{pinned: true, target: judged}).targetOf(in); err != nil {
			return
		}
		path, direct := rawPath(in), outboundURL(in, judged, false)
		if strings.Contains(path, "?") {
			t.Errorf("the path %q holds a query", path)
		}
		for authority, u := range map[string]*url.URL{"": direct, "a.test": parentURL(direct, path)} {
			var wire bytes.Buffer
			if err := (&http.Request{URL: u, Host: in.Host}).Write(&wire); err != nil {
				t.Fatal(err)
			}
			out, err := parse(wire.String())
			if err != nil {
				t.Fatalf("wrote %q: %v", &wire, err)
			}
			samePath := out.URL.Path == in.URL.Path || in.URL.Path == "" || target[0] == '*'
			asSent := authority != "" || in.URL.IsAbs() || strings.HasPrefix(target, "//") || out.RequestURI == target
			if out.URL.Host != authority || out.URL.RawQuery != in.URL.RawQuery || !samePath || !asSent {
				t.Errorf("%q became %q", target, out.RequestURI)
			}
		}
	})
}

// Whatever was tapped, respell only changes letter case, or drops a Cache-Control.
func FuzzRespell(f *testing.F) {
	f.Add("GET / HTTP/1.1\r\netag: x\r\nETag: y\r\nhost: z\r\n\r\n")
	f.Add("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\npragma: no-cache\r\ncontent-length: 1\r\n\r\n")
	f.Fuzz(func(t *testing.T, head string) {
		want := http.Header{"Etag": {"a", "b"}, "Pragma": {"c"}, "Host": {"d"}, "Content-Length": {"1"}}
		h, folded := want.Clone(), http.Header{}
		respell(h, []byte(head))
		for name, values := range h {
			folded[http.CanonicalHeaderKey(name)] = values
		}
		if !reflect.DeepEqual(folded, want) || len(h) != len(want) || h["Host"] == nil || h["Content-Length"] == nil {
			t.Errorf("got %v", h)
		}
	})
}
