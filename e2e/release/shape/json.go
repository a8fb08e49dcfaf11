package shape

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"
)

var (
	// variants are the fields that say which other fields an object has.
	variants = []string{"type", "kind"}
	// enums are the fields whose values a program may switch on, if they are words.
	enums = []string{"approval", "code", "encoding", "error", "mode", "outcome", "protocol", "reason", "runtime", "scope", "state", "status", "verdict"}
	word  = regexp.MustCompile(`^[A-Za-z][\w-]*$`)
)

// AddReply adds the shape of decoded JSON that a program printed: its paths, their
// types, and the values of its enums. Ids, times and counts make no difference.
func (f Facts) AddReply(place string, value any) {
	f.Add(place, typeOf(value))
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			f.AddReply(place+"[]", item)
		}
	case map[string]any:
		f.addFields(place, value)
	}
}

// addFields describes a variant apart from the others, so that none can hide what another has lost.
func (f Facts) addFields(place string, object map[string]any) {
	for _, name := range variants {
		if isWord(object[name]) {
			place += fmt.Sprintf("(%s=%s)", name, object[name])
			f.Add(place, "object")
		}
	}
	for name, field := range object {
		f.AddReply(place+"."+name, field)
		if slices.Contains(enums, name) && isWord(field) {
			f.Add(place+"."+name, equals(field))
		}
	}
}

// AddRequest adds the paths and types of decoded JSON that a program accepted.
func (f Facts) AddRequest(place string, value any) {
	f.Add(place, "takes "+typeOf(value))
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			f.AddRequest(place+"[]", item)
		}
	case map[string]any:
		for name, field := range value {
			f.AddRequest(place+"."+name, field)
		}
	}
}

// AddValues adds every value in decoded JSON. An object in an array is known by its
// id or name, or else by its position, and any other item by its value.
func (f Facts) AddValues(place string, value any) {
	switch value := value.(type) {
	case []any:
		f.Add(place, "array")
		for i, item := range value {
			if object, ok := item.(map[string]any); ok {
				f.AddValues(fmt.Sprintf("%s[%v]", place, identify(object, i)), item)
			} else {
				f.Add(place, "has "+encode(item))
			}
		}
	case map[string]any:
		f.Add(place, "object")
		for name, field := range value {
			f.AddValues(place+"."+name, field)
		}
	default:
		f.Add(place, equals(value))
	}
}

func identify(object map[string]any, position int) any {
	for _, name := range []string{"id", "name"} {
		if id, ok := object[name]; ok {
			return id
		}
	}
	return position
}

func typeOf(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		if _, err := time.Parse(time.RFC3339, value); err == nil {
			return "time"
		}
		return "string"
	case bool:
		return "boolean"
	case nil:
		return "null"
	}
	return "number"
}

func isWord(value any) bool {
	text, _ := value.(string)
	return word.MatchString(text)
}

func equals(value any) string { return "= " + encode(value) }

func encode(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}
