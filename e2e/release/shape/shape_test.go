package shape

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// A change is two versions of something, and a text for each break between them.
type change struct {
	name, was, now string
	want           []string
}

func wantBreaks(t *testing.T, add func(t *testing.T, f Facts, text string), changes []change) {
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			was, now := Facts{}, Facts{}
			add(t, was, c.was)
			add(t, now, c.now)
			released, err := Parse(was.String())
			if err != nil {
				t.Fatal(err)
			}
			got := Breaks(released, now)
			if len(got) != len(c.want) {
				t.Fatalf("got %q, want %q", got, c.want)
			}
			for i, want := range c.want {
				if !strings.Contains(got[i], want) {
					t.Errorf("got %q, want %q", got[i], want)
				}
			}
		})
	}
}

func decode(t *testing.T, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestReplies(t *testing.T) {
	wantBreaks(t, func(t *testing.T, f Facts, text string) { f.AddReply("r", decode(t, text)) }, []change{
		{"other ids and times", `{"id":"a","n":1,"at":"2026-01-02T03:04:05Z"}`, `{"id":"b","n":2.5,"at":"2036-01-02T03:04:05.6+01:00"}`, nil},
		{"an error reworded", `{"error":"no such thing"}`, `{"error":"it is not there"}`, nil},
		{"a field added", `{"a":{"b":1}}`, `{"a":{"b":1,"c":2},"d":[]}`, nil},
		{"a variant and a value added", `[{"kind":"a","state":"x"}]`, `[{"kind":"b"},{"kind":"a","state":"y"},{"kind":"a","state":"x"}]`, nil},
		{"a kind added to an object", `{"a":1}`, `{"a":1,"kind":"new"}`, nil},
		{"a field that was only ever null filled", `{"a":null}`, `{"a":"x"}`, nil},
		{"a null field removed", `{"a":null}`, `{}`, []string{"r.a is gone"}},
		{"a field removed", `{"a":1,"b":2}`, `{"a":1}`, []string{"r.b is gone"}},
		{"an object renamed", `{"a":{"b":[{"c":1}]}}`, `{"z":{"b":[{"c":1}]}}`, []string{"r.a is gone"}},
		{"a type changed", `{"a":1}`, `{"a":"1"}`, []string{"r.a has changed (was: number; now: string)"}},
		{"a time in another form", `{"at":"2026-01-02T03:04:05Z"}`, `{"at":"2 Jan 2026"}`, []string{"r.at has changed (was: time"}},
		{"null for some lists", `[{"a":[]}]`, `[{"a":[]},{"a":null}]`, []string{"r[].a has a new type"}},
		{"a value renamed", `{"state":"running"}`, `{"state":"up"}`, []string{`r.state has changed (was: = "running"`}},
		{"a variant renamed", `{"type":"a","n":1}`, `{"type":"b","n":1}`, []string{"r(type=a) is gone"}},
		{"a field lost by one variant", `[{"kind":"a","n":1},{"kind":"b","n":1}]`, `[{"kind":"a","n":1},{"kind":"b"}]`, []string{"r[](kind=b).n is gone"}},
	})
}

func TestRequests(t *testing.T) {
	wantBreaks(t, func(t *testing.T, f Facts, text string) { f.AddRequest("r", decode(t, text)) }, []change{
		{"more fields and types", `[{"a":1}]`, `[{"a":2},{"a":"2s","b":true}]`, nil},
		{"a field renamed", `[{"a":1}]`, `[{"b":1}]`, []string{"r[].a is gone"}},
	})
}

func TestValues(t *testing.T) {
	wantBreaks(t, func(t *testing.T, f Facts, text string) { f.AddValues("r", decode(t, text)) }, []change{
		{"items added and moved", `{"grants":[{"id":1,"l":["a"]},{"id":2}]}`, `{"grants":[{"id":3},{"id":2,"new":1},{"id":1,"l":["z","a"]}]}`, nil},
		{"an id or a name added", `{"snapshots":[{"name":"b"}],"ports":[{"n":1}]}`, `{"snapshots":[{"name":"b","id":7}],"ports":[{"n":1,"name":"c"}]}`, nil},
		{"a value changed", `{"a":"x: y"}`, `{"a":""}`, []string{`r.a has changed (was: = "x: y"; now: = "")`}},
		{"values swapped", `[{"n":1},{"n":2}]`, `[{"n":2},{"n":1}]`, []string{"r[0].n has changed", "r[1].n has changed"}},
		{"an object lost", `{"grants":[{"id":"a","n":1},{"id":"b"}]}`, `{"grants":[{"id":"b"}]}`, []string{"r.grants[a] is gone"}},
		{"an item lost", `["a","b"]`, `["a"]`, []string{`r has changed (was: has "b"`}},
	})
}

func TestExactValues(t *testing.T) {
	wantBreaks(t, func(t *testing.T, f Facts, text string) { f.AddExact("r", decode(t, text)) }, []change{
		{"a field added", `{"requests":[{"paths":["/a"]}]}`, `{"requests":[{"paths":["/a"],"new":1}],"more":[1]}`, nil},
		{"a rule widened", `{"requests":[{"paths":["/a"]}]}`, `{"requests":[{"paths":["/a","/**"]}]}`, []string{"r.requests[0].paths has changed (was: length 1"}},
		{"a first rule", `{"requests":[]}`, `{"requests":[{}]}`, []string{"r.requests has changed (was: length 0"}},
		{"words swapped", `["sh","x"]`, `["x","sh"]`, []string{"r[0] has changed", "r[1] has changed"}},
	})
}

func TestOpenAPI(t *testing.T) {
	const (
		a         = `{"type":"object","properties":{"a":{"type":"string"}}}`
		aRequired = `{"type":"object","properties":{"a":{"type":"string"}},"required":["a"]}`
		aNullable = `{"type":"object","properties":{"a":{"type":"string","nullable":true}}}`
		b         = `{"type":"object","properties":{"b":{"type":"string"}}}`
		bRequired = `{"type":"object","properties":{"a":{"type":"string"},"b":{"type":"string"}},"required":["b"]}`
		nested    = `{"type":"object","properties":{"a":{"type":"string"},"n":` + aRequired + `}}`
		recursive = `{"type":"object","properties":{"a":{"type":"string"},"next":{"$ref":"#/components/schemas/S"}}}`
		ref       = `{"content":{"application/json":{"schema":{"$ref":"#/components/schemas/S"}}}}`
	)
	paths := func(paths string) string { return `"paths":{` + paths + `}` }
	with := func(operation, schema string) string {
		return paths(`"/x":{"post":`+operation+`}`) + `,"components":{"schemas":{"S":` + schema + `}}`
	}
	request := func(schema string) string { return with(`{"requestBody":`+ref+`}`, schema) }
	reply := func(schema string) string { return with(`{"responses":{"200":`+ref+`}}`, schema) }
	query := func(name string, required bool) string {
		return with(fmt.Sprintf(`{"parameters":[{"name":%q,"in":"query","required":%t,"schema":{"type":"string"}}]}`, name, required), a)
	}
	add := func(t *testing.T, f Facts, text string) {
		if err := f.AddOpenAPI([]byte(`{"openapi":"3.0.3",` + text + `}`)); err != nil {
			t.Fatal(err)
		}
	}
	wantBreaks(t, add, []change{
		{"a new route that requires a field", paths(`"/y":{"get":{}}`), strings.Replace(request(aRequired), `"/x"`, `"/y":{"get":{}},"/x"`, 1), nil},
		{"a path parameter renamed", paths(`"/x/{id}":{"get":{}}`), paths(`"/x/{name}":{"get":{}}`), nil},
		{"a method changed", paths(`"/x":{"put":{}}`), paths(`"/x":{"post":{}}`), []string{"PUT /x is gone"}},
		{"a status changed", reply(a), strings.Replace(reply(a), "200", "201", 1), []string{"POST /x 200 is gone"}},
		{"a parameter renamed", query("p", false), query("q", false), []string{"POST /x query:p is gone"}},
		{"a parameter required", query("p", false), query("p", true), []string{"POST /x query:p is newly required"}},
		{"a request's field made optional", request(aRequired), request(a), nil},
		{"a request's field made nullable", request(a), request(aNullable), nil},
		{"an optional object with a required field", request(a), request(nested), nil},
		{"a schema that holds itself", request(a), request(recursive), nil},
		{"a schema in parts", request(a), request(`{"allOf":[` + a + `,` + b + `]}`), nil},
		{"a request's field renamed", request(a), request(b), []string{"POST /x request.a is gone"}},
		{"a request's field required", request(a), request(aRequired), []string{"POST /x request.a is newly required"}},
		{"a required field added", request(a), request(bRequired), []string{"POST /x request.b is newly required"}},
		{"a value dropped", request(`{"enum":["a","b"]}`), request(`{"enum":["a","c"]}`), []string{`request has changed (was: = "b"`}},
		{"a reply's field added", reply(a), reply(bRequired), nil},
		{"a reply's field made optional", reply(aRequired), reply(a), []string{"reply.a has changed (was: always present"}},
		{"a reply's field made nullable", reply(a), reply(aNullable), []string{"reply.a has a new type"}},
	})
}

func TestParseRefusesWhatPinsNothing(t *testing.T) {
	for _, text := range []string{"", "\n", "a: b\nno fact\n"} {
		if f, err := Parse(text); err == nil {
			t.Errorf("%q was read as %v", text, f)
		}
	}
}
