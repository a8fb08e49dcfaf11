package server

import (
	"reflect"
	"testing"
)

func TestWholeNumbersAreIntegers(t *testing.T) {
	type body struct {
		N     int64
		P     *int
		Ports []uint16
		F     float64
		S     string
	}
	for text, want := range map[string]*body{
		`{"n": 1500.0}`: {N: 1500},
		`{"s": "1.0 \"2.0\"", "f": 0.5, "n": -1.5E3, "p": -0.0, "ports": [80.0,443, 8e3]}`: {N: -1500, P: new(0), Ports: []uint16{80, 443, 8000}, F: 0.5, S: `1.0 "2.0"`},
		`{"p": 1.0, "n": 9223372036854775807}`:                                             {N: 1<<63 - 1, P: new(1)},
		"{\"s\": \"\xff\", \"n\": 1, \"n\": 2.0}":                                          {N: 2, S: "\uFFFD"},

		`{"n": 1500.5}`:             nil,
		`{"n": 9007199254740993.0}`: nil, // a float would round it
		`{"n": 1e999999999}`:        nil,
		`{"n": "1500"}`:             nil,
		`{"s": 1.0}`:                nil,
		`{"ports": [65536.0]}`:      nil,
		`{"n": 1.0, "unknown": 1}`:  nil,
		`{"n": 1.0`:                 nil,
	} {
		var got body
		if err := unmarshal([]byte(text), &got); (err != nil) != (want == nil) || want != nil && !reflect.DeepEqual(got, *want) {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}
