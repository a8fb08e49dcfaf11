package models

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"sallyport/e2e/lab"
)

// openAI serves the Responses API.
func openAI(m *Mock, w http.ResponseWriter, r *http.Request, body []byte) {
	switch {
	case r.URL.Path != "/v1/responses":
		http.NotFound(w, r)
	case websocket.IsWebSocketUpgrade(r):
		serveResponses(m, w, r)
	case bytes.Contains(body, []byte(`"stream":true`)):
		sendEvents(w, responseEvents(m.next(body), body)...)
	default:
		sendJSON(w, response(lab.Unique("resp"), []object{m.next(body).message()}))
	}
}

// serveResponses answers each message of a websocket. A message has only what is new in the conversation.
func serveResponses(m *Mock, w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has replied
	}
	defer conn.Close()
	var conversation []byte
	for {
		_, message, err := conn.ReadMessage()
		if err != nil {
			return
		}
		m.record(r, "WEBSOCKET", message)
		conversation = append(conversation, message...)
		events := responseEvents(m.next(conversation), conversation)
		if bytes.Contains(message, []byte(`"generate":false`)) { // a warm-up
			id := lab.Unique("resp")
			events = []object{{"type": "response.created", "response": response(id, nil)}, {"type": "response.completed", "response": response(id, nil)}}
		}
		for _, event := range events {
			if conn.WriteJSON(event) != nil {
				return
			}
		}
	}
}

func responseEvents(s step, conversation []byte) []object {
	id, item := lab.Unique("resp"), s.message()
	if script := s.script(); script != "" && offers(conversation, "exec") {
		item = object{"type": "custom_tool_call", "id": lab.Unique("ctc"), "call_id": s.id, "name": "exec", "input": script}
	} else if name, arguments := s.function(conversation); name != "" {
		item = object{"type": "function_call", "id": lab.Unique("fc"), "call_id": s.id, "name": name, "arguments": encode(arguments), "status": "completed"}
	}
	begun := maps.Clone(item)
	events := []object{
		{"type": "response.created", "response": response(id, nil)},
		{"type": "response.output_item.added", "output_index": 0, "item": begun},
	}
	if item["type"] == "message" {
		begun["content"] = []object{}
		events = append(events, object{"type": "response.output_text.delta", "item_id": item["id"], "output_index": 0, "content_index": 0, "delta": s.Text})
	}
	return append(events,
		object{"type": "response.output_item.done", "output_index": 0, "item": item},
		object{"type": "response.completed", "response": response(id, []object{item})})
}

// function is call for OpenCode, which offers OpenAI's models a patch in place of its other ways to write.
func (s step) function(body []byte) (name string, arguments object) {
	if s.write && offers(body, "apply_patch") {
		return "apply_patch", object{"patchText": s.patch()}
	}
	return s.call(body)
}

func (s step) patch() string {
	lines := "+" + strings.ReplaceAll(strings.TrimSuffix(s.Content, "\n"), "\n", "\n+")
	return "*** Begin Patch\n*** Add File: " + s.File + "\n" + lines + "\n*** End Patch"
}

func response(id string, output []object) object {
	usage := object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
	return object{"id": id, "object": "response", "output": append([]object{}, output...), "usage": usage}
}

func (s step) message() object {
	return object{"type": "message", "id": lab.Unique("msg"), "role": "assistant", "content": []object{{"type": "output_text", "text": s.Text}}}
}

// script is the JavaScript by which Codex takes the step.
func (s step) script() string {
	switch {
	case s.write:
		return fmt.Sprintf("text(await tools.apply_patch(%s))", encode(s.patch()))
	case s.search:
		return fmt.Sprintf("text(await tools.web__run(%s))", encode(object{"search_query": []object{{"q": s.Search}}}))
	case s.run:
		// A command may wait for a person. Codex would otherwise return before it ends.
		return "// @exec: {\"yield_time_ms\": 120000}\n" +
			fmt.Sprintf("text(await tools.exec_command(%s))", encode(object{"cmd": s.Command, "yield_time_ms": 30000}))
	}
	return ""
}
