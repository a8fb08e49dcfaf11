package mcptools

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sallyport/api/commands"
)

// checkPortable holds a schema to what the APIs of OpenAI, Anthropic and Google all take.
func checkPortable(t *testing.T, place string, schema map[string]any) {
	kind, _ := schema["type"].(string)
	if !slices.Contains([]string{"object", "string", "integer", "number", "boolean"}, kind) {
		t.Errorf("%s has the type %v; Gemini takes one name", place, schema["type"])
	}
	properties, _ := schema["properties"].(map[string]any)
	if (kind == "object") != (len(properties) > 0) {
		t.Errorf("%s: an object must have a property, and nothing else may", place)
	}
	for keyword, value := range schema {
		if values, ok := value.(map[string]any); ok && keyword == "additionalProperties" && place == "exec.env" { // the release has it
			checkPortable(t, place+".*", values)
		} else if !slices.Contains([]string{"type", "description", "properties", "required", "nullable"}, keyword) {
			t.Errorf("%s has the keyword %s", place, keyword)
		}
	}
	for name, property := range properties {
		if !regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`).MatchString(name) {
			t.Errorf("%s has a property called %q", place, name)
		}
		checkPortable(t, place+"."+name, property.(map[string]any))
	}
}

func TestEveryModelAPITakesTheSchemas(t *testing.T) {
	tools := serveSandbox(t, new(fakeSandbox)).ask(`{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`).Result.Tools
	if len(tools) == 0 {
		t.Fatal("there are no tools")
	}
	for _, tool := range tools {
		checkPortable(t, tool.Name, tool.InputSchema)
	}
}

func TestArgumentsAreCheckedAndDecoded(t *testing.T) {
	sb := new(fakeSandbox)
	h := serveSandbox(t, sb)
	for arguments, want := range map[string]commands.ExecRequest{
		`{"command": "a", "yield_ms": null, "dir": null, "env": null, "timeout_ms": null}`: {Command: "a", YieldMS: new(int64(10_000))},
		`{"command": "a", "yield_ms": 0, "timeout_ms": 1500.0, "env": {"ANY": "b"}}`:       {Command: "a", YieldMS: new(int64(0)), TimeoutMS: 1500, Env: map[string]string{"ANY": "b"}},
		`{"command": "a", "yield_ms": 0, "env": {"DEBUG": null, "EMPTY": ""}}`:             {Command: "a", YieldMS: new(int64(0)), Env: map[string]string{"EMPTY": ""}},
	} {
		if got := h.ask(callOf("exec", arguments)).text(); !reflect.DeepEqual(sb.last, want) {
			t.Errorf("%s: got %+v: %s", arguments, sb.last, got)
		}
	}
	for arguments, want := range map[string]string{
		`null`:                                `"command" is required`,
		`{"command": null}`:                   `"command" is required`,
		`[]`:                                  `must be an object`,
		`{"Command": "a"}`:                    `no argument "Command"; this tool takes command, dir, env`,
		`{"command": 1}`:                      `"command" must be of type string`,
		`{"command": "a", "yield_ms": 1.5}`:   `"yield_ms" must be of type integer`,
		`{"command": "a", "yield_ms": 1e300}`: `"yield_ms" must be of type integer`,
		`{"command": "a", "env": {"A": 1}}`:   `"env" must be an object of strings`,
	} {
		if got := h.ask(callOf("exec", arguments)).text(); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s", arguments, got)
		}
	}
}

func TestOnlyImagesThatModelsTakeAreShown(t *testing.T) {
	h := serveSandbox(t, new(fakeSandbox))
	for kind, want := range map[string]string{"png": "image", "jpeg": "image", "gif": "image", "webp": "image", "bmp": "text"} {
		if a := h.ask(callOf("view_image", `{"path": "`+kind+`"}`)); a.Result.Content[0].Type != want || a.Result.IsError != (want == "text") {
			t.Errorf("%s: got %+v", kind, a.Result)
		}
	}
}
