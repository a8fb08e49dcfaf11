package mcptools

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// schemaOf describes a tool's arguments in the part of JSON Schema that the APIs of OpenAI,
// Anthropic and Google all take. A host sends every schema with every request to its model,
// so one that is refused breaks them all.
func schemaOf[In any]() *jsonschema.Schema {
	s, err := jsonschema.For[In](nil)
	if err != nil {
		panic(err) // In is one of this package's plain structs
	}
	s.AdditionalProperties = nil // Gemini does not take false; decodeArguments sees to it
	for _, p := range s.Properties {
		if len(p.Types) > 0 { // "null", and the type
			p.Type, p.Types, p.Extra = p.Types[1], nil, map[string]any{"nullable": true}
		}
		if p.Type == "object" { // the variables of exec; an object must name a property
			// Some models fill in every property, so it is one that does no harm when empty.
			p.Properties = map[string]*jsonschema.Schema{"DEBUG": {Type: "string", Description: "an example; any name will do"}}
		}
	}
	return s
}

// decodeArguments checks arguments against their schema, and decodes them. Null means
// absent. Unlike a general validator, it builds no tree of them and quotes no value.
func decodeArguments(arguments json.RawMessage, schema *jsonschema.Schema, into any) error {
	if len(arguments) == 0 {
		arguments = json.RawMessage("{}")
	}
	var given map[string]notNull
	if json.Unmarshal(arguments, &given) != nil {
		return errors.New("the arguments must be an object")
	}
	for name := range given {
		if schema.Properties[name] == nil {
			return fmt.Errorf("there is no argument %.40q; this tool takes %s", name, strings.Join(slices.Sorted(maps.Keys(schema.Properties)), ", "))
		}
	}
	for _, name := range schema.Required {
		if !given[name] {
			return fmt.Errorf("the argument %q is required", name)
		}
	}
	err := json.Unmarshal(arguments, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name, _, _ := strings.Cut(wrong.Field, ".")
		if p := schema.Properties[name]; p != nil && p.AdditionalProperties != nil {
			return fmt.Errorf("the argument %q must be an object of strings", name)
		} else if p != nil {
			return fmt.Errorf("the argument %q must be of type %s", name, p.Type)
		}
	}
	return err
}

type notNull bool

func (n *notNull) UnmarshalJSON(value []byte) error {
	*n = string(value) != "null"
	return nil
}

// integer takes 1500.0 too, as JSON Schema does, and as hosts that have only floats send it.
type integer int64

func (i *integer) UnmarshalJSON(value []byte) error {
	const longest = 40
	if string(value) == "null" {
		return nil
	}
	f, err := strconv.ParseFloat(string(value[:min(len(value), longest)]), 64)
	if err != nil || len(value) > longest || f != math.Trunc(f) || math.Abs(f) >= math.MaxInt64 {
		return &json.UnmarshalTypeError{Value: "value", Type: reflect.TypeFor[int64]()}
	}
	*i = integer(f)
	return nil
}

// variables leaves out those that are null, which is how some models fill in what they do not want.
type variables map[string]string

func (v *variables) UnmarshalJSON(value []byte) error {
	var given map[string]*string
	if err := json.Unmarshal(value, &given); err != nil || given == nil {
		return err
	}
	*v = variables{}
	for name, text := range given {
		if text != nil {
			(*v)[name] = *text
		}
	}
	return nil
}
