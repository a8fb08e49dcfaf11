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

// everyRoute calls try with a request line for each route, and for some paths that are none.
func everyRoute(t *testing.T, try func(pattern, line string)) {
	for _, pattern := range append(patterns(t), "GET /v1/unknown", "OPTIONS /v1/prompts", "HEAD /v1/prompts") {
		try(pattern, wildcard.ReplaceAllString(pattern, "a"))
	}
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	r := newRig(t)
	token := r.token()
	everyRoute(t, func(pattern, line string) {
		if pattern == "GET /v1/openapi.json" || pattern == "POST /v1/session" {
			return
		}
		for _, header := range []string{
			"Accept: */*", "Authorization: Bearer ", "Authorization: Bearer " + token[1:], "Authorization: Bearer " + token + "x",
			"Authorization: Bearer " + clientKey, "X-API-Key: " + clientKey, "Cookie: token=" + token, "Sec-WebSocket-Protocol: sallyport.v1, bearer.",
		} {
			status := r.send(r.network, line+"?token="+token, "{}", header).StatusCode
			absent := !isPublic(pattern) && (status == http.StatusNotFound || status == http.StatusMethodNotAllowed)
			if status != http.StatusUnauthorized && !absent {
				t.Errorf("%s with %.30q: got %d", line, header, status)
			}
		}
	})
	if _, status := r.dial(""); status != http.StatusUnauthorized {
		t.Errorf("the websocket: got %d", status)
	}
}

func TestOtherPagesAreRefusedEvenWithTheToken(t *testing.T) {
	r := newRig(t)
	port := r.network.URL[strings.LastIndex(r.network.URL, ":"):]
	for _, headers := range [][]string{
		{"Origin: https://evil.test"},
		{"Origin: null"},
		{"Origin: "},
		{"Origin: http://127.0.0.1:1"}, // a port that a sandbox serves
		{"Origin: " + r.network.URL, "Origin: https://evil.test"},
		{"Origin: https://" + publicHost + ":8443"},
		{"Origin: https://" + publicHost + ".evil.test"},
		{"Origin: http://" + publicHost, "Host: " + publicHost},
		{"Host: evil.test" + port},
		{"Host: evil.test" + port, "Origin: http://evil.test" + port},
		{"Host: evil.test", "X-Forwarded-Host: localhost"},
		{"Host: localhost.evil.test"},
		{"Host: 127.0.0.1.evil.test"},
		{"Host: 0.0.0.0" + port},
	} {
		headers = append(headers, r.bearer())
		try := func(_, line string) {
			for _, listener := range []*httptest.Server{r.network, r.clients} {
				if resp := r.send(listener, line, "{}", headers...); resp.StatusCode != http.StatusForbidden {
					t.Errorf("%s with %q: got %d", line, headers[0], resp.StatusCode)
				}
			}
		}
		everyRoute(t, try)
		try("", "GET /")
		if _, status := r.dial("", headers...); status != http.StatusForbidden {
			t.Errorf("the websocket with %q: got %d", headers[0], status)
		}
	}
}

func TestOwnPageIsServed(t *testing.T) {
	r := newRig(t)
	for _, headers := range [][]string{
		{"Origin: " + r.network.URL},
		{"Origin: http://localhost:9", "Host: localhost:9"}, // through a tunnel
		{"Origin: http://[::1]:9", "Host: [::1]:9"},
		{"Origin: https://" + publicHost, "Host: " + publicHost},
		{"Origin: https://" + publicHost}, // the reverse proxy rewrites Host
	} {
		if resp := r.send(r.network, "GET /v1/prompts", "", append(headers, r.bearer())...); resp.StatusCode != http.StatusOK {
			t.Errorf("%q: got %d", headers, resp.StatusCode)
		}
		a, status := r.dial("", append(headers, "Sec-WebSocket-Protocol: bearer."+r.token()+", sallyport.v1")...)
		if a == nil || a.Subprotocol() != "sallyport.v1" {
			t.Errorf("the websocket with %q: got %d, or the wrong subprotocol", headers, status)
		}
	}
}

func TestLocalRoutesAreAbsentFromTheNetwork(t *testing.T) {
	r := newRig(t)
	everyRoute(t, func(pattern, line string) {
		if strings.Contains(pattern, " /local/") {
			if resp := r.call(http.StatusNotFound, line, "{}"); !strings.Contains(resp.body, "there is no route") {
				t.Errorf("%s: got %s", line, resp.body)
			}
		}
	})
	if resp := r.send(r.socket, "GET /local/daemon", ""); resp.StatusCode != http.StatusOK {
		t.Errorf("on the socket: got %d", resp.StatusCode)
	}
}

// The document says which operations are for clients. On their listener the others do not exist.
func TestClientsGetOnlyTheRoutesDocumentedForThem(t *testing.T) {
	r := newRig(t)
	_, operations := r.document()
	r.Create("a", r.Spec())
	everyRoute(t, func(pattern, line string) {
		var security openapi3.SecurityRequirements
		if op := operations[pattern]; op != nil && op.Security != nil {
			security = *op.Security
		}
		if pattern == "GET /v1/openapi.json" {
			return
		}
		for _, header := range []string{"Accept: */*", "X-API-Key: ", "X-API-Key: " + r.token(), r.bearer()} {
			if resp := r.send(r.clients, line, "{", header); resp.StatusCode != http.StatusUnauthorized {
				t.Errorf("%s with %.30q: got %d", line, header, resp.StatusCode)
			}
		}
		forClients := slices.ContainsFunc(security, func(s openapi3.SecurityRequirement) bool { _, ok := s["client"]; return ok })
		resp := r.send(r.clients, line, "{", "Authorization: Bearer "+clientKey)
		if absent := strings.Contains(resp.body, "there is no route"); absent == forClients && resp.Request.Method != http.MethodHead {
			t.Errorf("%s, which is for clients (%v): got %d %s", line, forClients, resp.StatusCode, resp.body)
		}
		if strings.Contains(resp.body, `"a"`) && resp.StatusCode != http.StatusNotFound {
			t.Errorf("%s tells of the admin's sandbox: %s", line, resp.body)
		}
	})
	if info := r.Get("a").Info(); info.State != api.StateRunning {
		t.Errorf("a client left the admin's sandbox %s", info.State)
	}
}

func TestListenersAnswerToTheirOtherNames(t *testing.T) {
	r := newRig(t)
	r.server.Site.Names, r.server.ClientSite.Names = []string{"launcher.svc"}, []string{"launcher.svc"}
	for credential, handler := range map[string]http.Handler{r.bearer(): r.server.Network(), "X-API-Key: " + clientKey: r.server.ForClients()} {
		listener := httptest.NewServer(handler)
		defer listener.Close()
		for headers, want := range map[string]int{
			"Host: Launcher.svc:7600":                             http.StatusOK,
			"Host: launcher.svc.evil.test":                        http.StatusForbidden,
			"Host: evil.launcher.svc":                             http.StatusForbidden,
			"Host: launcher.svc\nOrigin: http://launcher.svc:999": http.StatusForbidden,
		} {
			if got := r.send(listener, "GET /v1/sandboxes", "", append(strings.Split(headers, "\n"), credential)...).StatusCode; got != want {
				t.Errorf("%q: got %d, want %d", headers, got, want)
			}
		}
	}
}
