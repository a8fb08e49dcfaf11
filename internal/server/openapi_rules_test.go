package server_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"sallyport/api"
)

// These tests hold the document to what a generated client needs.

var (
	// optionalBodies are the operations that do something with no body.
	optionalBodies = []string{
		"createSandbox", "writeStdin", "sendStdin", "stopProcess", "listFiles", "uploadFiles", "downloadFiles", "putContent", "putTar", "applyManifest", "saveSnapshot",
	}
	// smallIntegers fit in 32 bits by their nature.
	smallIntegers = []string{"port", "ports", "host", "sandbox", "host_ports", "exit_code", "status"}
)

// eachSchema visits s and all that it holds, each under the name of its property.
func eachSchema(name string, ref *openapi3.SchemaRef, visit func(name string, s *openapi3.Schema)) {
	if ref == nil {
		return
	}
	s := ref.Value
	if visit(name, s); isOpenEnum(s) {
		return
	}
	for property, inner := range s.Properties {
		eachSchema(property, inner, visit)
	}
	for _, inner := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf, openapi3.SchemaRefs{s.Items, s.AdditionalProperties.Schema}) {
		eachSchema(name, inner, visit)
	}
}

func jsonBody(op *openapi3.Operation) *openapi3.SchemaRef {
	if op.RequestBody == nil || op.RequestBody.Value.Content["application/json"] == nil {
		return nil
	}
	return op.RequestBody.Value.Content["application/json"].Schema
}

func TestDocumentSuitsGenerators(t *testing.T) {
	doc, operations := newRig(t).document()
	for pattern, op := range operations {
		if len(op.Tags) != 1 || doc.Tags.Get(op.Tags[0]) == nil {
			t.Errorf("%s needs one of the document's tags", pattern)
		}
		if problem := op.Responses.Default(); problem == nil || problem.Ref != "#/components/responses/Problem" {
			t.Errorf("%s needs the default response Problem", pattern)
		}
		if op.RequestBody != nil && op.RequestBody.Value.Required == slices.Contains(optionalBodies, op.OperationID) {
			t.Errorf(`%s needs either "required": true on its body, or a place in optionalBodies`, pattern)
		}
		wide := func(name string, s *openapi3.Schema) {
			if s.Type.Is("integer") && s.Format != "int64" && (s.Max == nil || *s.Max >= 1<<31) && !slices.Contains(smallIntegers, name) {
				t.Errorf(`%s: %s needs "format": "int64" or a maximum, or a client may give it 32 bits`, pattern, name)
			}
		}
		eachSchema("the body", jsonBody(op), wide)
		for _, p := range op.Parameters {
			eachSchema(p.Value.Name, p.Value.Schema, wide)
		}
		for _, reply := range op.Responses.Map() {
			content := reply.Value.Content
			if content["application/x-ndjson"] != nil && content["text/plain"] == nil {
				t.Errorf(`%s: a stream needs "text/plain": {"schema": {}} too, or a client may drop the reply`, pattern)
			}
			for _, media := range content {
				eachSchema("the reply", media.Schema, func(name string, s *openapi3.Schema) {
					if wide(name, s); s.Enum != nil {
						t.Errorf(`%s: %s needs "anyOf": [{"type": "string", "enum": [...]}, {"type": "string"}], or a client fails on a later value`, pattern, name)
					}
				})
			}
		}
	}
}

func TestBodiesHaveTheirDocumentedLimits(t *testing.T) {
	r := newRig(t)
	_, operations := r.document()
	r.Create("a", r.Spec())
	for pattern, op := range operations {
		if jsonBody(op) == nil {
			continue
		}
		limit, _ := op.RequestBody.Value.Extensions["x-max-bytes"].(float64)
		// A body is judged by its stated length before it is read, so it need not be that long.
		for length, want := range map[int64]bool{int64(limit): false, int64(limit) + 1: true} {
			method, path, _ := strings.Cut(wildcard.ReplaceAllString(pattern, "a"), " ")
			req := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader("{"))
			req.ContentLength = length
			w := httptest.NewRecorder()
			r.server.Socket().ServeHTTP(w, req)
			if got := w.Code == http.StatusRequestEntityTooLarge && codeIn(response{body: w.Body.String()}) == api.CodeTooLarge; got != want {
				t.Errorf("%s has x-max-bytes %.0f, and %d bytes get %d %s", pattern, limit, length, w.Code, w.Body)
			}
		}
	}
}

func TestStreamsComeAsTextOnRequest(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec())
	for accept, want := range map[string]string{"*/*": "application/x-ndjson", "text/plain": "text/plain; charset=utf-8"} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.socket.URL+"/v1/sandboxes/a/events", nil)
		r.ok(err)
		req.Header.Set("Accept", accept)
		resp, err := r.socket.Client().Do(req)
		r.ok(err)
		r.ok(resp.Body.Close())
		if got := resp.Header.Get("Content-Type"); got != want {
			t.Errorf("Accept: %s gets %s", accept, got)
		}
	}
}
