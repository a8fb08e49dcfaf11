package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/api/files"
)

// schemas has each type that is a whole message, with its name in the OpenAPI document,
// or "" if it has none there.
var schemas = []struct {
	value any
	name  string
}{
	{api.SandboxList{}, "SandboxList"}, {api.CreateRequest{}, "ClaimRequest"}, {api.StartResult{}, "Started"}, {api.Relay{}, "Relay"},
	{api.NarrowRequest{}, "NarrowRequest"}, {api.TemplateList{}, "TemplateList"}, {api.Version{}, "Version"},
	{api.TTLRequest{}, "TTLRequest"}, {api.PortRequest{}, "PortRequest"}, {api.Endpoint{}, "Endpoint"}, {api.ExistsResult{}, "Existence"},
	{api.SnapshotList{}, "SnapshotList"}, {api.SaveRequest{}, "SaveRequest"}, {api.RestoreRequest{}, "RestoreRequest"}, {api.ResumeResult{}, "Resumed"},
	{api.PromptList{}, "PromptList"}, {api.Answer{}, "Answer"}, {api.ClosedPrompt{}, "ClosedPrompt"},
	{api.GroupAnswer{}, "GroupAnswer"}, {api.GroupResult{}, "GroupResult"}, {api.AnswerList{}, "AnswerList"},
	{api.GrantList{}, "GrantList"}, {api.AllowRequest{}, "AllowRequest"}, {api.RevokeRequest{}, "RevokeRequest"},
	{api.ModeRequest{}, "ModeRequest"}, {api.PolicyResult{}, "Changed"},
	{api.RuleList{}, "RuleList"}, {api.QueryList{}, "QueryList"}, {api.VerdictList{}, "VerdictList"}, {api.Change{}, "Change"}, {api.Preview{}, "Preview"},
	{api.CommandResult{}, "CommandResult"}, {api.CommandEvent{}, "CommandEvent"}, {api.Network{}, "Network"},
	{api.RecordList{}, "RecordList"}, {api.ConnectionList{}, "Connections"}, {api.Traffic{}, "Traffic"}, {api.ErrorBody{}, "Problem"},
	{api.LogTotals{}, "LogTotals"}, {api.LogChart{}, "LogChart"}, {api.LoggedSandboxes{}, "LoggedSandboxes"},
	{api.Report{}, "Report"}, {api.LifeList{}, "LifeList"},
	{api.SessionRequest{}, ""}, {api.Session{}, ""}, {api.RemovedSandbox{}, ""}, {api.Clock{}, ""}, {api.AnswerMessage{}, ""}, {api.AnswerResult{}, ""},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fill sets every field below v, each string to its field's name, and notes the structs that it meets.
func fill(v reflect.Value, name string, met map[string]reflect.Type) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)))
	case v.Kind() == reflect.Struct:
		if strings.HasPrefix(v.Type().String(), "api.") {
			met[v.Type().Name()] = v.Type()
		}
		for field, value := range v.Fields() {
			fill(value, field.Name, met)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), name, met)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), name, met)
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"key": name}))
	case v.Kind() == reflect.String:
		v.SetString(name)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(len(name)).Convert(v.Type()))
	}
}

func filled(typ reflect.Type, met map[string]reflect.Type) any {
	v := reflect.New(typ).Elem()
	fill(v, "", met)
	return v.Interface()
}

// declared returns the package's exported structs, and its string constants by their type.
func declared() (structs []string, constants map[string][]string) {
	constants = map[string][]string{}
	for _, name := range must(filepath.Glob("*.go")) {
		ast.Inspect(must(parser.ParseFile(token.NewFileSet(), name, nil, 0)), func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.TypeSpec:
				if _, ok := n.Type.(*ast.StructType); ok && n.Name.IsExported() {
					structs = append(structs, n.Name.Name)
				}
			case *ast.ValueSpec:
				if typ, ok := n.Type.(*ast.Ident); ok && len(n.Values) == 1 {
					constants[typ.Name] = append(constants[typ.Name], must(strconv.Unquote(n.Values[0].(*ast.BasicLit).Value)))
				}
			}
			return true
		})
	}
	return structs, constants
}

// The golden file has each type twice: with every field set, and with none.
func TestJSONIsPinned(t *testing.T) {
	met := map[string]reflect.Type{}
	for _, s := range schemas {
		filled(reflect.TypeOf(s.value), met)
	}
	structs, constants := declared()
	for _, name := range structs {
		if met[name] == nil && name != "Event" {
			t.Errorf("%s is in none of the messages that this test knows", name)
		}
	}
	var got strings.Builder
	for _, name := range slices.Sorted(maps.Keys(met)) {
		full, zero := filled(met[name], met), reflect.Zero(met[name]).Interface()
		fmt.Fprintf(&got, "%s %s\n%[1]s %[3]s\n", name, must(json.Marshal(full)), must(json.Marshal(zero)))
	}
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		fmt.Fprintln(&got, name, constants[name])
	}
	const golden = "testdata/types.txt"
	if os.Getenv("UPDATE_GOLDEN") != "" {
		must(0, os.WriteFile(golden, []byte(got.String()), 0o600))
	}
	if got.String() != string(must(os.ReadFile(golden))) {
		t.Errorf("the JSON differs from %s. Additions are allowed: run with UPDATE_GOLDEN=1, and read the diff", golden)
	}
}

type schema struct {
	Ref        string `json:"$ref"`
	Type       string
	Properties map[string]schema
	Required   []string
	Items      *schema
	Enum       []string
	AnyOf      []schema
}

func TestTypesMatchTheOpenAPIDocument(t *testing.T) {
	var document struct {
		Components struct{ Schemas map[string]schema }
	}
	must(0, json.Unmarshal(must(os.ReadFile("../internal/server/openapi.json")), &document))
	_, constants := declared()

	var compare func(where string, typ reflect.Type, s schema)
	compare = func(where string, typ reflect.Type, s schema) {
		if s.Ref != "" {
			s = document.Components.Schemas[filepath.Base(s.Ref)]
		}
		if len(s.AnyOf) > 0 { // an open enum, which has the known values first
			s = s.AnyOf[0]
		}
		if typ.Kind() == reflect.Pointer {
			typ = typ.Elem()
		}
		kind := map[byte]string{'{': "object", '[': "array", '"': "string", 't': "boolean", '0': "integer"}[must(json.Marshal(filled(typ, map[string]reflect.Type{})))[0]]
		if typ.Kind() == reflect.Float64 {
			kind = "number"
		}
		if kind != s.Type {
			t.Errorf("%s is %s, but the document says %q", where, kind, s.Type)
			return
		}
		if words, ok := constants[typ.Name()]; ok && strings.HasPrefix(typ.String(), "api.") {
			if len(s.Enum) == 0 || slices.ContainsFunc(s.Enum, func(word string) bool { return !slices.Contains(words, word) }) {
				t.Errorf("%s has the constants %v, but the document has %v", where, words, s.Enum)
			}
		}
		if kind == "array" {
			compare(where+"[]", typ.Elem(), *s.Items)
		}
		if kind != "object" || typ.Kind() == reflect.Map {
			return
		}
		unseen := maps.Clone(s.Properties)
		for _, field := range reflect.VisibleFields(typ) {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous || name == "-" {
				continue
			}
			compare(where+"."+name, field.Type, s.Properties[name])
			if options != "" && slices.Contains(s.Required, name) {
				t.Errorf("%s.%s may be left out, but the document requires it", where, name)
			}
			delete(unseen, name)
		}
		for name := range unseen {
			t.Errorf("%s lacks %s", where, name)
		}
	}
	for _, s := range schemas {
		if s.name != "" {
			compare(s.name, reflect.TypeOf(s.value), schema{Ref: s.name})
		}
	}
}

func TestEventsKeepTheirBodies(t *testing.T) {
	bodies := map[api.EventType]any{
		api.EventPrompt: api.Prompt{}, api.EventPromptClosed: api.ClosedPrompt{}, api.EventSandbox: api.Sandbox{},
		api.EventSandboxRemoved: api.RemovedSandbox{}, api.EventGrants: api.GrantList{}, api.EventConnections: api.ConnectionList{},
		api.EventRecord: api.Record{}, api.EventReady: api.Clock{}, api.EventPing: api.Clock{}, api.EventResult: api.AnswerResult{},
		api.EventAnswers: api.AnswerList{},
	}
	_, constants := declared()
	for _, name := range constants["EventType"] {
		sent := api.Event{Type: api.EventType(name), Body: filled(reflect.TypeOf(bodies[api.EventType(name)]), map[string]reflect.Type{})}
		encoded := must(json.Marshal(sent))
		if want := `{"type":"` + name + `",` + string(must(json.Marshal(sent.Body))[1:]); string(encoded) != want {
			t.Errorf("got %s, want %s", encoded, want)
		}
		var got api.Event
		if err := json.Unmarshal(encoded, &got); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%s came back as %+v, %v", encoded, got, err)
		}
	}
}

func TestEventOfALaterVersionPassesThrough(t *testing.T) {
	const later = `{"type":"later","host":7}`
	var e api.Event
	if err := json.Unmarshal([]byte(later), &e); err != nil || e.Type != "later" || string(must(json.Marshal(e))) != later {
		t.Errorf("got %+v, %v", e, err)
	}
	if got := string(must(json.Marshal(api.Event{Type: "bare", Body: struct{}{}}))); got != `{"type":"bare"}` {
		t.Errorf("an empty body gives %s", got)
	}
}

func TestErrorIsItsFileCode(t *testing.T) {
	err := fmt.Errorf("reading: %w", &api.Error{Code: "file_not_found"})
	if !errors.Is(err, files.NotFound) || errors.Is(err, files.Exists) || errors.Is(&api.Error{}, files.Code("")) {
		t.Error("an Error must match its own code and no other")
	}
}

func ExampleSubject() {
	fmt.Println(api.Subject{Host: "example.org", Port: 443})
	fmt.Println(api.Subject{Host: "example.org", Port: 443, Method: "PUT", Path: "/a"})
	// Output:
	// example.org:443
	// PUT example.org:443/a
}
