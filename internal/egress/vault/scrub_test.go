package vault

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/secret"
)

const (
	value       = `sk-live/4fA9+zQ7"xW2mK8pL5vB3nR6t=`
	placeholder = "sallyport_aaaaaaaaaabbbbbbbbbbcccccc"
)

// naiveScrub tries every needle at every position.
func naiveScrub(in []byte, needles []needle) (out []byte) {
	for len(in) > 0 {
		best, found := needle{in[:1], in[:1]}, false
		for _, n := range needles {
			if bytes.HasPrefix(in, n.text) && (!found || len(n.text) > len(best.text)) {
				best, found = n, true
			}
		}
		out, in = append(out, best.replacement...), in[len(best.text):]
	}
	return out
}

// pieces reads data in reads of these sizes, and then the rest.
type pieces struct{ data, sizes []byte }

func (p *pieces) Read(b []byte) (int, error) {
	if len(p.data) == 0 {
		return 0, io.EOF
	}
	if len(p.sizes) > 0 {
		b, p.sizes = b[:min(len(b), 1+int(p.sizes[0]%16))], p.sizes[1:]
	}
	n := copy(b, p.data)
	p.data = p.data[n:]
	return n, nil
}

// In text, 0x01 and 0x02 stand for the two values.
func FuzzScrubberAgreesWithNaiveSearch(f *testing.F) {
	f.Add(value, "other-key-1234", "a \x01\x01 \x02\n sk-l \x01", []byte{0, 3, 0, 0, 9, 1, 1, 1, 7})
	f.Add("abab", "ababab", "ababababa\x02b", []byte{0, 0, 0, 0, 0, 0, 0})
	f.Add("aab", "b", "aaa\x01aa", []byte{1, 0, 2})
	f.Fuzz(func(t *testing.T, first, second, text string, sizes []byte) {
		var needles []needle
		for i, v := range []string{first, second} {
			if _, err := secret.NewValue(v); err == nil {
				needles = append(needles, spellings(v, fmt.Sprint("<placeholder ", i, ">"))...)
			}
		}
		in := []byte(strings.NewReplacer("\x01", first, "\x02", second).Replace(text))
		got, err := io.ReadAll(&scrubber{src: &pieces{in, sizes}, needles: needles})
		if want := naiveScrub(in, needles); err != nil || !bytes.Equal(got, want) {
			t.Errorf("scrubbed %q to %q (%v), want %q", in, got, err, want)
		}
	})
}

func TestEverySpellingIsFound(t *testing.T) {
	needles := spellings(value, placeholder)
	for _, text := range []string{value, url.QueryEscape(value), `sk-live/4fA9+zQ7\"xW2mK8pL5vB3nR6t=`, `sk-live\/4fA9+zQ7\"xW2mK8pL5vB3nR6t=`} {
		if got, _ := scrub(nil, []byte(text), needles, false); string(got) != placeholder {
			t.Errorf("%s became %s", text, got)
		}
	}
	for _, user := range []string{":", "a:", "ab:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + value + ":"))
		if got, _ := scrub(nil, []byte(encoded), needles, false); bytes.Contains(got, []byte(encoded[12:24])) {
			t.Errorf("%s became %s", encoded, got)
		}
	}
}

func TestHoldingBackDoesNotConfirmAGuess(t *testing.T) {
	needles := spellings(value, placeholder)
	for n := 4; n < len(value)-1; n++ {
		_, right := scrub(nil, []byte("x "+value[:n+1]), needles, true)
		_, wrong := scrub(nil, []byte("x "+value[:n]+"!"), needles, true)
		if len(right) != n+1 || len(wrong) != n+1 {
			t.Errorf("of %d bytes, %d were held for a right guess and %d for a wrong one", n+1, len(right), len(wrong))
		}
	}
}

func TestValueInAHeaderNameIsDropped(t *testing.T) {
	h := http.Header{"Seen-Ghp_abcdefgh12345678": {"1"}, "Date": {"today"}}
	(&Plan{needles: spellings("ghp_AbCdEfGh12345678", placeholder)}).Header(h)
	if len(h) != 1 || h["Date"] == nil {
		t.Errorf("got %v", h)
	}
}

func TestSecretsNeedPlaceholdersOfTheirOwn(t *testing.T) {
	good := secret.Secret{Env: "A", Placeholder: placeholder}
	for _, bad := range []secret.Secret{{Env: "B"}, {Env: "B", Placeholder: "e"}, {Env: "B", Placeholder: placeholder}} {
		if _, err := New([]secret.Secret{good, bad}, nil); err == nil {
			t.Errorf("accepted %v", bad)
		}
	}
}

func BenchmarkScrub(b *testing.B) {
	needles := spellings(value, placeholder)
	in := slices.Repeat([]byte(`{"name":"some-package","scripts":{"test":"tasks --watch"}},`), 1000)
	b.SetBytes(int64(len(in)))
	for out := []byte(nil); b.Loop(); {
		out, _ = scrub(out[:0], in, needles, true)
	}
}

func TestWebsocketFragmentsAreScrubbedAsOneMessage(t *testing.T) {
	const text, ping = 0x01, frameFinal | 0x09
	plan := &Plan{needles: spellings(value, placeholder)}
	in := slices.Concat(frame(text, []byte("a "+value[:9])), frame(ping, []byte(value)), frame(frameFinal, []byte(value[9:]+" sk")))
	want := slices.Concat(frame(text, []byte("a ")), frame(ping, []byte(placeholder)), frame(frameFinal, []byte(placeholder+" sk")))
	if got, err := io.ReadAll(afterUpgrade(t, plan, bytes.NewReader(in))); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	for _, bad := range []string{"\xc1\x01x", "\x81\x81maskx", "\x89\x7e\x00\x01x", "\x81\x05sk-", "\x81\x7f"} {
		if got, err := io.ReadAll(afterUpgrade(t, plan, strings.NewReader(bad))); err == nil || len(got) > 0 {
			t.Errorf("%q gave %q (%v)", bad, got, err)
		}
	}
}

// afterUpgrade returns what a client reads of server, once plan has seen its 101.
func afterUpgrade(t *testing.T, plan *Plan, server io.Reader) io.Reader {
	resp := &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: io.NopCloser(server)}
	if err := plan.Reply(resp); err != nil {
		t.Fatal(err)
	}
	return resp.Body
}
