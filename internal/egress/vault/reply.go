package vault

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"sallyport/internal/egress/gate"
)

// textWords mark a media type as text, wherever they stand in it.
var textWords = []string{"text", "json", "xml", "yaml", "toml", "javascript", "urlencoded", "graphql", "message/", "multipart/"}

func isText(contentType string) bool {
	media, parameters, _ := strings.Cut(strings.ToLower(contentType), ";")
	if strings.Contains(media, "openxmlformats") || strings.Contains(media, "opendocument") { // zip files
		return false
	}
	return strings.TrimSpace(media) == "" || strings.Contains(parameters, "charset") ||
		slices.ContainsFunc(textWords, func(word string) bool { return strings.Contains(media, word) })
}

// limitEncodings leaves the origin only encodings that Reply can read. Part of a
// compressed body is not one.
func limitEncodings(h http.Header) {
	accepted := "identity"
	if httpguts.HeaderValuesContainsToken(h["Accept-Encoding"], "gzip") && h["Range"] == nil {
		accepted = "gzip"
	}
	h["Accept-Encoding"] = []string{accepted}
	delete(h, "Sec-Websocket-Extensions")
}

// Header takes the values out of a reply's headers or trailers, in place.
func (p *Plan) Header(h http.Header) {
	for name, values := range h {
		for i, value := range values {
			scrubbed, _ := scrub(nil, []byte(value), p.needles, false)
			values[i] = string(scrubbed)
		}
		lower := bytes.ToLower([]byte(name)) // a name's letter case has not survived
		if slices.ContainsFunc(p.needles, func(n needle) bool {
			return len(n.text) >= minCore && len(n.text) <= len(lower) && bytes.Contains(lower, bytes.ToLower(n.text))
		}) {
			delete(h, name)
		}
	}
}

// Reply takes the values out of resp's headers and trailers, and out of its body if
// that is a websocket or text. Text loses its compression and its length. Its error is
// a *gate.Refusal.
func (p *Plan) Reply(resp *http.Response) error {
	if len(p.needles) == 0 {
		return nil
	}
	body := &scrubbedBody{Reader: resp.Body, Closer: resp.Body, ended: func() { p.Header(resp.Trailer) }}
	empty := resp.ContentLength == 0 || resp.Request.Method == http.MethodHead ||
		resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified
	switch text := isText(resp.Header.Get("Content-Type")); {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		body.Reader = &messages{src: bufio.NewReader(resp.Body), needles: p.needles}
	case text && empty && resp.Header["Content-Encoding"] != nil:
		// How well a page compresses tells how much of a guess in it matches the value.
		delete(resp.Header, "Content-Encoding")
		delete(resp.Header, "Content-Length")
	case text && !empty:
		plain, ok := decompress(resp.Body, strings.Join(resp.Header["Content-Encoding"], ","))
		if !ok {
			return gate.Unreadable("its reply is compressed in a way that was not asked for, so secrets cannot be taken out of it")
		}
		body.Reader, resp.ContentLength = &scrubber{src: plain, needles: p.needles}, -1
		delete(resp.Header, "Content-Encoding")
		delete(resp.Header, "Content-Length")
	}
	p.Header(resp.Header)
	p.Header(resp.Trailer)
	resp.Body = body
	return nil
}

// scrubbedBody calls ended on Close. The trailers must not be passed on before that.
type scrubbedBody struct {
	io.Reader
	io.Closer
	ended func()
}

func (b *scrubbedBody) Close() error {
	defer b.ended() // closing may read the rest of the body, and the trailers with it
	return b.Closer.Close()
}

func decompress(r io.Reader, encoding string) (_ io.Reader, ok bool) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return r, true
	case "gzip", "x-gzip":
		return lazyReader(sync.OnceValues(func() (io.Reader, error) { return gzip.NewReader(r) })), true
	case "deflate":
		return lazyReader(sync.OnceValues(func() (io.Reader, error) { return zlib.NewReader(r) })), true
	}
	return nil, false
}

// lazyReader opens its reader on the first Read, so that a decompressor's wait for its
// first bytes does not hold up the reply's head.
type lazyReader func() (io.Reader, error)

func (open lazyReader) Read(p []byte) (int, error) {
	r, err := open()
	if err != nil {
		return 0, err
	}
	return r.Read(p)
}
