package models

import (
	"bytes"
	"net/http"
	"strings"
)

func google(m *Mock, w http.ResponseWriter, r *http.Request, body []byte) {
	s := m.next(body)
	part := object{"text": s.Text}
	if name, arguments := s.call(body); name != "" {
		part = object{"functionCall": object{"id": s.id, "name": name, "args": arguments}}
	} else if bytes.Contains(body, []byte("complexity_score")) { // Gemini CLI first asks which model to use
		part = object{"text": encode(object{"complexity_reasoning": "simple", "complexity_score": 1})}
	}
	reply := object{
		"candidates":    []object{{"index": 0, "finishReason": "STOP", "content": object{"role": "model", "parts": []object{part}}}},
		"usageMetadata": object{"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
	}
	switch _, method, _ := strings.Cut(r.URL.Path, ":"); method {
	case "streamGenerateContent":
		sendEvents(w, reply)
	case "generateContent":
		sendJSON(w, reply)
	case "countTokens":
		sendJSON(w, object{"totalTokens": 1})
	default:
		http.NotFound(w, r)
	}
}
