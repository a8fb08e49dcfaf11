package allowlist

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
)

// must unwraps the result of parsing a literal that the test knows to be valid.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q: error = %v, want one with %q", input, err, want)
	}
}

var longestName = strings.Repeat(strings.Repeat("a", 63)+".", 3) + strings.Repeat("b", 61)

var hostSpellings = map[string]string{
	"denied.test":            "denied.test",
	"denied.test.":           "denied.test",
	"DENIED.Test":            "denied.test",
	"ｄｅｎｉｅｄ．test":            "denied.test",
	"denied。test。":           "denied.test",
	"den\u00adied.test":      "denied.test",
	"\u212Aey.test":          "key.test",
	"bücher.test":            "xn--bcher-kva.test",
	"BÜCHER.test.":           "xn--bcher-kva.test",
	"bu\u0308cher.test":      "xn--bcher-kva.test",
	"XN--BCHER-KVA.test":     "xn--bcher-kva.test",
	"faß.test":               "xn--fa-hia.test",
	"_sip._tcp.bücher.test":  "_sip._tcp.xn--bcher-kva.test",
	"my_bucket.allowed.test": "my_bucket.allowed.test",
	"r3---sn.allowed.test":   "r3---sn.allowed.test",
	"1.2.3.4.allowed.test":   "1.2.3.4.allowed.test",
	"a.0xg":                  "a.0xg",
	"localhost":              "localhost",
	longestName + ".":        longestName,
}

var badHosts = map[string]string{
	"":                                "empty",
	".":                               "empty",
	"denied.test..":                   "empty label",
	".denied.test":                    "empty label",
	"denied..test":                    "empty label",
	"[denied.test]":                   "only letters",
	"denied.test\x00.allowed.test":    "only letters",
	"denied.test%23.allowed.test":     "only letters",
	"denied.test#.allowed.test":       "only letters",
	"denied.test＃.allowed.test":       "only letters",
	"denied.test／.allowed.test":       "only letters",
	"denied.test@allowed.test":        "only letters",
	`denied\.test.allowed.test`:       "only letters",
	`denied\000.allowed.test`:         "only letters",
	" denied.test":                    "only letters",
	"denied.test\n":                   "only letters",
	"denied.test:443":                 "only letters",
	"*.allowed.test":                  "only letters",
	"-a.test":                         "hyphen",
	"a-.test":                         "hyphen",
	"\xff.test":                       "UTF-8",
	"xn--denied-.test":                "international",
	"ｘｎ--denied-.test":                "international",
	"xn--denied-.tëst":                "international",
	"xn--.test":                       "international",
	"allowed.test.xn--":               "international",
	"allowed。test.xn--":               "international",
	"xn--a.test":                      "international",
	"a\u05d0.test":                    "international",
	strings.Repeat("a", 64) + ".test": "longer than 63",
	longestName + "b":                 "longer than 253",
	strings.Repeat("ü", 1000):         "longer than 253",
}

var numericHosts = []string{
	"2130706433", "127.1", "0177.0.0.1", "0x", "0x7f000001", "0X7F.0.0.0x1", "127.0.0.1", "127.0.0.1.", "１２７.０.０.１", "name.1",
}

func TestEverySpellingHasOneForm(t *testing.T) {
	for input, want := range hostSpellings {
		if got, err := ParseHost(input); err != nil || got.String() != want {
			t.Errorf("ParseHost(%q) = %q, %v; want %q", input, got, err, want)
		}
	}
}

func TestParseHostRefuses(t *testing.T) {
	for input, want := range badHosts {
		got, err := ParseHost(input)
		wantError(t, input, err, want)
		if !got.IsZero() {
			t.Errorf("ParseHost(%q) = %q, want no name", input, got)
		}
	}
}

func TestNumbersAreNotNames(t *testing.T) {
	for _, input := range numericHosts {
		if _, err := ParseHost(input); !errors.Is(err, ErrNumeric) {
			t.Errorf("ParseHost(%q): %v, want ErrNumeric", input, err)
		}
	}
}

func TestHostErrorsAreShortAndPrintable(t *testing.T) {
	_, err := ParseHost("\x1b[2J" + strings.Repeat("a", 900))
	if err == nil || len(err.Error()) > 200 || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("error = %q", err)
	}
}

func TestHostUnicodeAndParent(t *testing.T) {
	h := must(ParseHost("xn--bcher-kva.test"))
	if h.Unicode() != "bücher.test" || h.Parent().String() != "test" || !h.Parent().Parent().IsZero() {
		t.Errorf("Unicode = %q, Parent = %q", h.Unicode(), h.Parent())
	}
}

func TestTargetSurvivesJSON(t *testing.T) {
	for _, input := range []string{"allowed.test:22", "10.1.0.5:5432"} {
		want := must(ParseTarget(input, 0))
		var got Target
		if err := json.Unmarshal(must(json.Marshal(want)), &got); err != nil || got != want {
			t.Errorf("%s came back as %v, %v", want, got, err)
		}
	}
	wantError(t, "JSON", json.Unmarshal([]byte(`"127.1"`), new(Host)), "an address")
}

func FuzzParseHost(f *testing.F) {
	for _, table := range []map[string]string{hostSpellings, badHosts} {
		for input := range table {
			f.Add(input)
		}
	}
	for _, input := range numericHosts {
		f.Add(input)
	}
	shape := regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	f.Fuzz(func(t *testing.T, s string) {
		h, err := ParseHost(s)
		if err != nil {
			return
		}
		name := h.String()
		if !shape.MatchString(name) || len(name) > 253 {
			t.Fatalf("%q became %q, which is not canonical", s, name)
		}
		if IsASCII(s) && name != strings.TrimSuffix(strings.ToLower(s), ".") {
			t.Fatalf("%q became another name, %q", s, name)
		}
		for _, spelling := range []string{name, name + ".", strings.ToUpper(name)} {
			if again, err := ParseHost(spelling); err != nil || again != h {
				t.Fatalf("%q became %q, but %q becomes %q, %v", s, name, spelling, again, err)
			}
		}
	})
}
