package record

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A text field that is added to Record fails here until Bounded knows of it.
func TestBoundedCutsEveryFieldThatASandboxCanInfluence(t *testing.T) {
	vetted := []string{"SandboxID", "Kind", "Verdict", "By"} // the launcher sets or checks these
	var r Record
	for _, value := range reflect.ValueOf(&r).Elem().Fields() {
		if value.Kind() == reflect.String {
			value.SetString(strings.Repeat("x", 1<<16))
		}
	}
	for field, value := range reflect.ValueOf(Bounded(r)).Fields() {
		if value.Kind() == reflect.String && value.Len() > 1024 && !slices.Contains(vetted, field.Name) {
			t.Errorf("%s keeps %d bytes", field.Name, value.Len())
		}
	}
}

func TestBoundedKeepsTheLongestRealName(t *testing.T) {
	name := strings.Repeat("x", 253)
	if r := (Record{Host: name, Rule: "*." + name + ":65535"}); Bounded(r) != r {
		t.Errorf("got %+v", Bounded(r))
	}
}

func TestOnlyDeniedTrafficIsRefused(t *testing.T) {
	var refused []Kind
	for _, kind := range Kinds {
		if (Record{Kind: kind, Verdict: Deny}).Refused() {
			refused = append(refused, kind)
		}
		if (Record{Kind: kind, Verdict: Allow}).Refused() {
			t.Errorf("an allowed %s is refused", kind)
		}
	}
	if want := []Kind{Connection, Request, Lookup, Packets}; !slices.Equal(refused, want) {
		t.Errorf("got %v, want %v", refused, want)
	}
}
