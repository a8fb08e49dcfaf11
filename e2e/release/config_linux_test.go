package release

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"sallyport/e2e/lab"
	"sallyport/e2e/release/shape"
)

// choices has the values of each key that takes one of a few words.
var choices = map[string]string{
	"sandbox.runtime":          "docker process",
	"sandbox.profile":          "auto aio plain",
	"sandbox.seccomp":          "default unconfined",
	"sandbox.overflow_policy":  "wait reject burst",
	"sandbox.ownership.type":   "memory redis",
	"sandbox.network.mode":     "allowlist isolated open",
	"sandbox.network.approval": "prompt deny",
	"sandbox.network.presets":  "anthropic apt cargo conda gemini github go huggingface npm openai openrouter pypi",
}

func TestConfigKeys(t *testing.T) {
	t.Parallel()
	u := newUser(t, lab.Env("KEY=a-secret-for-tests", "CA_FILE="+lab.CAFile(t)))
	text := readFile(t, "config.yaml")
	file := u.home.WriteFile(t, "all.yaml", text)
	var keys any
	lab.Check(t, yaml.Unmarshal([]byte(text), &keys))
	u.ok("policy check -c", file)
	u.facts.AddRequest("config", keys)

	// By value, so that a key which is accepted and then ignored is a break too.
	shown := strings.ReplaceAll(u.ok("policy show --json -c", file), lab.CAFile(t), "CA_FILE")
	u.facts.AddValues("launcher policy show --json output", decode(t, shown))
	for _, target := range []string{"api.test", "api.openai.com", "denied.test", "unlisted.test", "203.0.113.5:5432", "203.0.113.6"} {
		r := u.run("policy", "explain", "--json", "-c", file, target)
		u.printed("launcher policy explain --json", r.Stdout)
		u.facts.Add("launcher policy explain "+target, fmt.Sprint("exits with ", r.Code))
	}

	for key, values := range choices {
		for value := range strings.FieldsSeq(values) {
			path := strings.Split(key, ".")
			one := strings.Join(path, ": {") + ": " + value + strings.Repeat("}", len(path)-1)
			if u.run("policy", "check", "-c", u.home.WriteFile(t, "one.yaml", one)).WantCode(0).Code == 0 {
				u.facts.Add("config."+key, "takes the word "+value)
			}
		}
	}
	misspelt := u.run("policy", "check", "-c", u.home.WriteFile(t, "one.yaml", "sandbox: {imagge: x}"))
	u.facts.Add("launcher policy check with an unknown key", fmt.Sprint("exits with ", misspelt.Code))

	if *record != "" {
		var schema jsonschema.Schema
		lab.Check(t, json.Unmarshal([]byte(u.ok("policy schema")), &schema))
		wantEveryKey(t, u.facts, "config", &schema)
	}
	pin(t, "config.txt", u.facts)
}

// wantEveryKey checks that the test has tried each key and word in the schema of the release that is being recorded.
func wantEveryKey(t *testing.T, tried shape.Facts, place string, s *jsonschema.Schema) {
	if tried[place] == nil {
		t.Errorf("add %s to testdata/config.yaml", place)
	}
	for _, example := range s.Examples {
		if !tried.Has(place, fmt.Sprint("takes the word ", example)) {
			t.Errorf("add %v to the choices of %s", example, place)
		}
	}
	for name, inner := range s.Properties {
		wantEveryKey(t, tried, place+"."+name, inner)
	}
	for _, form := range s.AnyOf {
		if form.Items != nil && len(form.Items.Properties) > 0 {
			wantEveryKey(t, tried, place+"[]", form.Items)
		}
	}
}
