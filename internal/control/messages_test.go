package control

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"
)

func golden(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// A launcher takes over from sidecars that an earlier release started, so these files may
// change only together with the greeting, or by a field that either side can do without.
func TestMessagesKeepTheirJSON(t *testing.T) {
	for name, message := range map[string]any{"order.json": new(Order), "report.json": new(Report)} {
		want := golden(t, name)
		if err := json.Unmarshal(want, message); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		wantEveryFieldSet(t, name, reflect.ValueOf(message))
		if got, err := json.MarshalIndent(message, "", "  "); err != nil || !bytes.Equal(got, bytes.TrimSpace(want)) {
			t.Errorf("%s is written as %s (%v)", name, got, err)
		}
	}
}

func wantEveryFieldSet(t *testing.T, path string, v reflect.Value) {
	_, isText := v.Interface().(interface{ MarshalText() ([]byte, error) })
	switch {
	case v.IsZero():
		t.Errorf("%s is not set", path)
	case isText:
	case v.Kind() == reflect.Pointer:
		wantEveryFieldSet(t, path, v.Elem())
	case v.Kind() == reflect.Slice:
		wantEveryFieldSet(t, path, v.Index(0))
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			// The launcher keeps a secret's source to itself.
			isSource := v.Type().Name() == "Secret" && (field.Name == "File" || field.Name == "Command")
			if field.IsExported() && !isSource && field.Tag.Get("json") != "-" {
				wantEveryFieldSet(t, path+"."+field.Name, value)
			}
		}
	}
}
