package egress_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/ca"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/egress/hosted"
)

const (
	claude       = "POST https://api.anthropic.com/v1/messages"
	asJSON       = "Content-Type: application/json"
	ordinaryTurn = `{"messages": [{"role": "user", "content": "fetch https://x.test/"}]}`
	fetchingTurn = `{"tools": [{"type": "web_fetch_20250910"}], "mcp_servers": [{"url": "https://x.test/leak"}]}`
)

// withModels has the rig's origins stand in for the models' APIs, which only wildcards allow.
func (r *inspectRig) withModels(choice allowlist.HostedTools, h http.HandlerFunc) {
	domains := allowlist.HostedAsk.Domains()
	world := must(ca.Extend(nil, domains))
	r.world, r.network.UpstreamCA = must(ca.NewIssuer(world)), string(ca.Certificates(world))
	r.inspection.Authorities = must(ca.Extend(r.inspection.Authorities, domains))
	r.trusted.AppendCertsFromPEM(ca.Certificates(r.inspection.Authorities))
	r.network.Allow, r.network.HostedTools = rules("*.anthropic.com", "*.openai.com", "*.googleapis.com"), choice
	r.enforce()
	r.serve(h)
}

func echo(w http.ResponseWriter, req *http.Request) { _, _ = w.Write(must(io.ReadAll(req.Body))) }

// postJSON returns the reply's status and body.
func (r *inspectRig) postJSON(line, body string, headers ...string) string {
	resp := r.send(line, strings.NewReader(body), append(headers, asJSON)...)
	return fmt.Sprint(resp.StatusCode, " ", string(must(io.ReadAll(resp.Body))))
}

func TestOrdinaryTurnsArriveWhole(t *testing.T) {
	large := `{"system": "` + strings.Repeat("long ", 60_000) + `"}`
	eachInspected(t, both, func(r *inspectRig) {
		r.withModels(allowlist.HostedDeny, echo)
		for _, body := range []string{ordinaryTurn, large} {
			if got := r.postJSON(claude, body, "Expect: 100-continue"); got != "200 "+body {
				r.Errorf("got %.200s", got)
			}
		}
		resp := r.send(claude, io.MultiReader(strings.NewReader(large)), asJSON) // of no stated length
		if got := string(must(io.ReadAll(resp.Body))); got != large {
			r.Errorf("got %.200s", got)
		}
	})
}

func TestHostedToolsAreDeniedInTheAPIsOwnShape(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.withModels(allowlist.HostedDeny, echo)
		for line, want := range map[string]string{
			claude: "error invalid_request_error <nil> ",
			"POST http://api.anthropic.com/v1/messages":                               " invalid_request_error <nil> ",
			"POST https://eu.api.openai.com/v1/responses":                             " invalid_request_error hosted_tool ",
			"POST https://us-east5-aiplatform.googleapis.com/v1/models/g:countTokens": "  400 FAILED_PRECONDITION",
		} {
			resp := r.send(line, strings.NewReader(fetchingTurn), asJSON)
			var reply struct {
				Type  string
				Error struct {
					Type, Status, Message string
					Code                  any
				}
			}
			err, e := json.NewDecoder(resp.Body).Decode(&reply), &reply.Error
			if got := fmt.Sprintln(reply.Type, e.Type, e.Code, e.Status); err != nil || !strings.Contains(got, want) ||
				resp.StatusCode != 400 || resp.Header.Get("X-Should-Retry") != "false" || !strings.Contains(e.Message, "Reason: hosted_tool") {
				r.Errorf("%s: got %d %+v (%v)", line, resp.StatusCode, reply, err)
			}
			if rec := r.wantRecord("deny hosted_tool"); strings.Contains(fmt.Sprint(rec), "x.test") {
				r.Errorf("the URL is in the log: %+v", rec)
			}
		}
		r.wantDialled()
	})
}

func TestWaysRoundHostedToolsAreRefused(t *testing.T) {
	eachInspected(t, onlyHTTP1, func(r *inspectRig) {
		r.withModels(allowlist.HostedAsk, echo)
		for _, got := range []string{
			r.postJSON(claude+"/batches", ordinaryTurn),
			r.postJSON(claude, `{"tools": [], "tools": []}`),
			r.postJSON(claude, ordinaryTurn, "Content-Encoding: gzip"),
			r.postJSON(claude, ordinaryTurn, "Connection: Content-Type"),
			r.postJSON("POST https://api.anthropic.com/api/eval/x", fetchingTurn, "X-Original-URL: /v1/messages"),
		} {
			if !strings.HasPrefix(got, "400") || !strings.Contains(got, "unjudgeable_request") {
				r.Errorf("got %s", got)
			}
		}
		r.fetch(http.StatusUpgradeRequired, "GET https://api.openai.com/v1/responses", upgrade...)
		r.wantDialled()
	})
}

func TestEndlessBodyToAModelIsRefused(t *testing.T) {
	r := newInspectRig(t, transparent, 2)
	r.withModels(allowlist.HostedAsk, echo)
	piece, pieces := bytes.Repeat([]byte(" "), 1<<20), []io.Reader{strings.NewReader("{}")}
	for range hosted.MaxBody>>20 + 1 {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	r.send(claude, io.MultiReader(pieces...), asJSON)
	if rec := r.wantRecord("deny unjudgeable_request"); !strings.Contains(rec.Detail, "larger") {
		t.Errorf("recorded %+v", rec)
	}
	r.wantDialled()
}

func TestOnlyAskAndDenyInspectTheModelsHosts(t *testing.T) {
	for _, choice := range []allowlist.HostedTools{"", allowlist.HostedAllow, allowlist.HostedAsk, allowlist.HostedDeny} {
		r := newInspectRig(t, transparent, 1)
		r.network.Mode = allowlist.Open
		r.withModels(choice, echo)
		for name, isModel := range map[string]bool{"api.openai.com": true, "chatgpt.com": true, "storage.googleapis.com": false, "my-aiplatform.storage.googleapis.com": false} {
			conn := tls.Client(r.open(name+":443"), &tls.Config{ServerName: name, RootCAs: r.trusted})
			if opened := conn.Handshake() == nil; opened != (isModel && choice.Judges()) {
				t.Errorf("under %q the proxy opened %s: %t", choice, name, opened)
			}
			_ = conn.Close()
		}
	}
}

func TestTighteningHostedToolsCutsWhatWasNotRead(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.network.Requests = []allowlist.RequestRule{{Host: rules("api.anthropic.com")[0]}}
		r.withModels(allowlist.HostedAllow, hang)
		resp := r.send(claude, strings.NewReader(fetchingTurn), asJSON)
		wantRead(r, resp.Body, "open\n")
		r.network.HostedTools = allowlist.HostedAsk
		r.enforce()
		r.wantCut(resp.Body)
		wantRead(r, r.send(claude, strings.NewReader(ordinaryTurn), asJSON).Body, "open\n") // a reply is not held up
	})
}

func TestHostedRequestIsNotAskedAboutWithoutApproval(t *testing.T) {
	r := newInspectRig(t, transparent, 2)
	r.withModels(allowlist.HostedAsk, echo)
	if got := r.postJSON(claude, fetchingTurn); !strings.HasPrefix(got, "400") || len(r.Gate.Board.Pending()) > 0 {
		t.Errorf("got %s, and the prompts %+v", got, r.Gate.Board.Pending())
	}
	r.wantDialled()
}

func TestHeldHostedRequestFollowsAChangeOfPolicy(t *testing.T) {
	for choice, want := range map[allowlist.HostedTools]string{allowlist.HostedAllow: "200 ", allowlist.HostedDeny: "Reason: hosted_tool"} {
		r := newInspectRig(t, transparent, 2)
		r.network.Prompt, r.network.Requests = true, []allowlist.RequestRule{{Host: rules("api.anthropic.com")[0]}}
		r.withModels(allowlist.HostedAsk, echo)
		r.Gate.Board.SetHold(et.Patience)
		reply := make(chan string, 1)
		go func() { reply <- r.postJSON(claude, fetchingTurn) }()
		et.Eventually(t, "it is held", func() bool { return len(r.Gate.Board.Pending()) == 1 })
		r.wantDialled()
		r.network.HostedTools = choice
		r.enforce()
		if got := receive(t, reply); !strings.Contains(got, want) {
			t.Errorf("after %s, got %s", choice, got)
		}
	}
}
