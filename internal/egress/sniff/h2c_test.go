package sniff

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
)

// filter returns what passes for a.test, and the reason why no more does.
func filter(r io.Reader) ([]byte, allowlist.Reason) {
	target, _ := allowlist.ParseTarget("a.test", 80)
	passed, err := io.ReadAll(filterH2C(target, r))
	if refusal, ok := errors.AsType[*gate.Refusal](err); ok {
		return passed, refusal.Reason
	} else if err != nil {
		return passed, allowlist.Reason(err.Error())
	}
	return passed, ""
}

// request returns a padded and continued header block of name=value fields, and some data.
func request(fields ...string) []byte {
	var block, frames bytes.Buffer
	encoder, framer := hpack.NewEncoder(&block), http2.NewFramer(&frames, nil)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	_ = framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: 1, BlockFragment: block.Next(block.Len() / 2), PadLength: 3, Priority: http2.PriorityParam{Weight: 1},
	})
	_ = framer.WriteContinuation(1, true, block.Bytes())
	_ = framer.WriteData(1, true, []byte("data"))
	return frames.Bytes()
}

func TestFilterH2C(t *testing.T) {
	for fields, want := range map[string]allowlist.Reason{
		":method=GET :authority=a.test":                         "",
		":method=CONNECT :protocol=websocket :authority=a.test": "",
		"grpc-status=0":                                                     "",
		":method=GET :authority=b.test":                                     gate.ReasonMismatch,
		":method=GET :authority=a.test host=b.test":                         gate.ReasonMismatch,
		":method=GET :authority=a.test Host=b.test":                         gate.ReasonMismatch,
		":method=GET :path=/":                                               gate.ReasonProtocol,
		":method=CONNECT :authority=a.test":                                 gate.ReasonProtocol,
		":method=GET :authority=a.test pad=" + strings.Repeat("~", 200<<10): gate.ReasonProtocol,
	} {
		sent := http2.ClientPreface + string(request(strings.Fields(fields)...))
		passed := sent
		if want != "" {
			passed = http2.ClientPreface
		}
		if got, err := filter(strings.NewReader(sent)); err != want || string(got) != passed {
			t.Errorf("%.60s: %d of %d bytes passed with %v, want %v", fields, len(got), len(sent), err, want)
		}
	}
}

// What passes is unchanged, does not depend on how it is split, and names no other host to a server.
func FuzzFilterH2C(f *testing.F) {
	good := request(":method=GET", ":authority=a.test")
	f.Add(good)
	f.Add(append(good[:len(good):len(good)], request(":method=GET", ":authority=b.test")...))
	f.Add(request(":method=GET", "host=b.test"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		sent := append([]byte(http2.ClientPreface), frames...)
		passed, _ := filter(bytes.NewReader(sent))
		dripped, _ := filter(iotest.OneByteReader(bytes.NewReader(sent)))
		if !bytes.HasPrefix(sent, passed) || !bytes.Equal(passed, dripped) {
			t.Fatalf("passed %q, and %q when dripped", passed, dripped)
		}
		server := http2.NewFramer(nil, bytes.NewReader(passed[len(http2.ClientPreface):]))
		server.SetMaxReadFrameSize(1 << 20)
		server.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
		for {
			frame, err := server.ReadFrame()
			if _, onlyStream := errors.AsType[http2.StreamError](err); err != nil && !onlyStream {
				return
			}
			if headers, ok := frame.(*http2.MetaHeadersFrame); ok && headers != nil {
				for _, h := range headers.Fields {
					if (h.Name == ":authority" || h.Name == "host") && !namesHost(h.Value) {
						t.Fatalf("the server reads %v", h)
					}
				}
			}
		}
	})
}

// namesHost reports whether a server would take authority for a.test.
func namesHost(authority string) bool {
	name, _, _ := strings.Cut(authority, ":")
	return strings.TrimSuffix(strings.ToLower(name), ".") == "a.test"
}
