package store

import (
	"encoding"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"sallyport/internal/allowlist"
)

// The files in testdata have every field of format 1, as the release d003581 reads and
// writes them. Add a new field to its file, and change nothing that is there.
func TestStoredFormatsKeepEveryField(t *testing.T) {
	for name, value := range map[string]any{
		"sandbox": new(Sandbox), "grant": new(storedGrant), "record": new(storedRecord), "binding": new(allowlist.Binding),
	} {
		t.Run(name, func(t *testing.T) {
			golden, err := os.ReadFile("testdata/" + name + ".json")
			must(t, err)
			must(t, json.Unmarshal(golden, value))
			wantSet(t, name, reflect.ValueOf(value))

			written, err := json.Marshal(value)
			must(t, err)
			var got, want any
			must(t, json.Unmarshal(written, &got))
			must(t, json.Unmarshal(golden, &want))
			if !reflect.DeepEqual(got, want) {
				t.Errorf("it is written back as %s", written)
			}
		})
	}
}

// wantSet reports every stored field at or below v that the golden file leaves empty.
func wantSet(t *testing.T, path string, v reflect.Value) {
	t.Helper()
	_, isText := v.Interface().(encoding.TextMarshaler)
	switch {
	case v.IsZero():
		t.Errorf("the golden file lacks %s", path)
	case isText:
	case v.Kind() == reflect.Pointer:
		wantSet(t, path, v.Elem())
	case v.Kind() == reflect.Slice:
		wantSet(t, path, v.Index(0))
	case v.Kind() == reflect.Map:
		wantSet(t, path, v.MapIndex(v.MapKeys()[0]))
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				wantSet(t, path+"."+field.Name, value)
			}
		}
	}
}
