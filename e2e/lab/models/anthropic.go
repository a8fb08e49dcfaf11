package models

import (
	"encoding/json"
	"net/http"

	"sallyport/e2e/lab"
)

func anthropic(m *Mock, w http.ResponseWriter, r *http.Request, body []byte) {
	var request struct {
		Model  string
		Stream bool
	}
	if r.URL.Path == "/v1/messages/count_tokens" {
		sendJSON(w, object{"input_tokens": 1})
		return
	}
	if r.URL.Path != "/v1/messages" || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}
	s, usage := m.next(body), object{"input_tokens": 1, "output_tokens": 1}
	message := object{"id": lab.Unique("msg"), "type": "message", "role": "assistant", "model": request.Model, "content": []any{}, "usage": usage}
	if !request.Stream {
		message["content"], message["stop_reason"] = []object{{"type": "text", "text": s.Text}}, "end_turn"
		sendJSON(w, message)
		return
	}
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": s.Text}, "end_turn"
	if name, arguments := s.call(body); name != "" {
		block = object{"type": "tool_use", "id": s.id, "name": name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": encode(arguments)}, "tool_use"
	}
	sendEvents(w,
		object{"type": "message_start", "message": message},
		object{"type": "content_block_start", "index": 0, "content_block": block},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		object{"type": "message_stop"},
	)
}
