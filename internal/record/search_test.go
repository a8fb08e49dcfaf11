package record

import "testing"

func TestHostSearch(t *testing.T) {
	name, address := Record{Host: "files.pypi.test", Port: 80}, Record{Host: "2001:db8::80", Port: 443}
	for text, want := range map[string][2]bool{
		"": {true, true}, "PyPI": {true, false}, "pypi.test:80": {true, false}, "pypi:8": {}, "pypi:443": {}, "pypi:65616": {},
		":443": {false, true}, "::80": {false, true}, "[2001:db8::80]:443": {false, true}, "[2001:db8::80]:80": {},
	} {
		if s := ParseHostSearch(text); [2]bool{s.Matches(name), s.Matches(address)} != want {
			t.Errorf("%q is read as %+v, and should match %v", text, s, want)
		}
	}
}
