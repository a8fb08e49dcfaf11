package shape

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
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

// AddValues adds every value in decoded JSON. Its arrays may gain items, and their order is free.
func (f Facts) AddValues(place string, value any) { f.addValues(place, value, false) }

// AddExact is AddValues for a policy or a command, where one more item, or another order,
// is another meaning. Only objects may gain something.
func (f Facts) AddExact(place string, value any) { f.addValues(place, value, true) }

func (f Facts) addValues(place string, value any, exact bool) {
	switch value := value.(type) {
	case []any:
		if f.Add(place, "array"); exact {
			f.Add(place, fmt.Sprint("length ", len(value)))
		}
		for i, item := range value {
			if _, isObject := item.(map[string]any); isObject || exact {
				f.addValues(fmt.Sprintf("%s[%v]", place, identify(place, item, i)), item, exact)
			} else {
				f.Add(place, "has "+encode(item))
			}
		}
	case map[string]any:
		f.Add(place, "object")
		for name, field := range value {
			f.addValues(place+"."+name, field, exact)
		}
	default:
		f.Add(place, equals(value))
	}
}

// keys are the fields by which the objects in an array of that name are known. They are
// listed, not guessed, so that an object that gains an id or a name stays the same one.
var keys = map[string]string{"grants": "id", "sandboxes": "id", "snapshots": "name", "clients": "name", "preset_details": "name"}

// identify returns an item's key, or else its position.
func identify(array string, item any, position int) any {
	object, _ := item.(map[string]any)
	if key, ok := object[keys[array[strings.LastIndex(array, ".")+1:]]]; ok {
		return key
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
