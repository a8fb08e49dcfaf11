package hosted

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// naive reads a body as a server would, with the standard library. It says whether that has
// a key twice, and whether it has one of the best known ways to make the provider fetch.
func naive(line string, body []byte) (twice, fetches bool) {
	in := json.NewDecoder(bytes.NewReader(body))
	in.UseNumber()
	var value func() any
	value = func() any {
		switch token, _ := in.Token(); token {
		case json.Delim('{'):
			object := map[string]any{}
			for in.More() {
				key := value().(string)
				_, again := object[key]
				object[key], twice = value(), twice || again
			}
			_, _ = in.Token()
			return object
		case json.Delim('['):
			var array []any
			for in.More() {
				array = append(array, value())
			}
			_, _ = in.Token()
			return array
		default:
			return token
		}
	}
	root := value()
	has := func(path string, bad func(any) bool) bool { return slices.ContainsFunc(follow(root, path), bad) }
	isURL := func(v any) bool {
		s, _ := v.(string)
		return strings.Contains(s, "x.test") && !strings.HasPrefix(s, "data:")
	}
	isSet := func(v any) bool { _, ok := v.(map[string]any); return ok }
	isWeb := func(v any) bool {
		s, _ := v.(string)
		return strings.HasPrefix(s, "web_") || strings.HasPrefix(s, "code_") || s == "mcp"
	}
	switch line {
	case messages:
		fetches = has("tools.type", isWeb) || has("mcp_servers", isSet) || has("messages.content.tool.definition.type", isWeb) ||
			has("messages.content.source.url", isURL) || has("messages.content.content.source.url", isURL)
	case responses:
		fetches = has("tools.type", isWeb) || has("tools.tools.type", isWeb) || has("input.tools.type", isWeb) ||
			has("input.content.image_url", isURL) || has("input.output.file_url", isURL)
	case gemini:
		fetches = has("tools.urlContext", isSet) || has("tools.google_search", isSet) || has("contents.parts.file_data.file_uri", isURL) ||
			has("contents.parts.functionResponse.parts.fileData.fileUri", isURL)
	}
	return twice, fetches
}

// follow returns the values at a dotted path, through any arrays.
func follow(v any, path string) (found []any) {
	if array, ok := v.([]any); ok {
		for _, element := range array {
			found = append(found, follow(element, path)...)
		}
		return found
	}
	if path == "" {
		return []any{v}
	}
	key, rest, _ := strings.Cut(path, ".")
	if object, _ := v.(map[string]any); object[key] != nil {
		return follow(object[key], rest)
	}
	return nil
}

func FuzzJudge(f *testing.F) {
	lines := []string{messages, responses, gemini, interact}
	seed := func(line, body string) {
		f.Add(uint8(max(slices.Index(lines, line), 0)), []byte(strings.ReplaceAll(body, "'", `"`)))
	}
	for _, c := range ordinary {
		seed(c[0], c[1])
	}
	for _, c := range slices.Concat(hosted, refused) {
		seed(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		line := lines[int(which)%len(lines)]
		r := request(line, "")
		r.Length, r.Body = int64(len(body)), func() ([]byte, error) { return body, nil }
		before := bytes.Clone(body)
		got := verdict(t, r)
		if !bytes.Equal(body, before) {
			t.Fatal("the body was changed")
		}
		if !json.Valid(body) {
			if !strings.HasPrefix(got, "refused") {
				t.Fatalf("it is not JSON, but is %s", got)
			}
			return
		}
		switch twice, fetches := naive(line, body); {
		case twice && !strings.HasPrefix(got, "refused"), fetches && got == "ordinary":
			t.Fatalf("a key twice: %t; fetches: %t; but it is %s", twice, fetches, got)
		case strings.Contains(got, "refused: its body is not valid"), strings.Contains(got, "refused: its body goes on"):
			t.Fatalf("it is JSON, but is %s", got)
		}
	})
}
