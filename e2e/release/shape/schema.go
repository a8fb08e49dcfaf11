package shape

import (
	"regexp"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// A route's place leaves out the names of its path parameters, which no request holds.
var pathParameter = regexp.MustCompile(`\{\w+\}`)

// AddOpenAPI adds the routes of an OpenAPI document, with their parameters, requests and replies.
func (f Facts) AddOpenAPI(document []byte) error {
	api, err := openapi3.NewLoader().LoadFromData(document)
	if err != nil {
		return err
	}
	for path, item := range api.Paths.Map() {
		for method, operation := range item.Operations() {
			f.addOperation(method+" "+pathParameter.ReplaceAllString(path, "{}"), operation, item.Parameters)
		}
	}
	return nil
}

func (f Facts) addOperation(route string, o *openapi3.Operation, shared openapi3.Parameters) {
	f.Add(route, Exists)
	for _, ref := range slices.Concat(shared, o.Parameters) {
		if p := ref.Value; p.In != openapi3.ParameterInPath {
			place := route + " " + p.In + ":" + p.Name
			f.AddRequestSchema(place, p.Schema.Value)
			if p.Required {
				f.Add(place, Required)
			}
		}
	}
	if body := o.RequestBody; body != nil {
		f.addContent(route+" request", body.Value.Content, true)
		if body.Value.Required {
			f.Add(route+" request", Required)
		}
	}
	for status, reply := range o.Responses.Map() {
		f.Add(route+" "+status, Exists)
		f.addContent(route+" "+status+" reply", reply.Value.Content, false)
	}
}

func (f Facts) addContent(place string, content openapi3.Content, request bool) {
	for mediaType, media := range content {
		f.Add(place, "as "+mediaType)
		if media.Schema != nil {
			f.addSchema(place, media.Schema.Value, request, nil)
		}
	}
}

// AddRequestSchema adds what a request may and must hold.
func (f Facts) AddRequestSchema(place string, s *openapi3.Schema) { f.addSchema(place, s, true, nil) }

// addSchema stops at a schema that is among the outer ones, which hold it.
func (f Facts) addSchema(place string, s *openapi3.Schema, request bool, outer []*openapi3.Schema) {
	verb, needed := "", Always
	if request { // which may come to take more types, as a reply may not
		verb, needed = "takes ", Required
	}
	for _, name := range s.Type.Slice() {
		f.Add(place, verb+name)
	}
	if s.Nullable {
		f.Add(place, verb+"null")
	}
	for _, value := range s.Enum {
		f.Add(place, equals(value))
	}
	for _, name := range s.Required {
		f.Add(place+"."+name, needed)
	}
	if slices.Contains(outer, s) {
		return
	}
	inner := func(path string, ref *openapi3.SchemaRef) {
		if ref != nil {
			f.addSchema(place+path, ref.Value, request, append(outer, s))
		}
	}
	for name, field := range s.Properties {
		inner("."+name, field)
	}
	for _, part := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf) {
		inner("", part)
	}
	inner("[]", s.Items)
	inner(".*", s.AdditionalProperties.Schema)
}
