package slow

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/models"
)

// hostedFetches has a request to each API that would have it fetch the URL in %s.
var hostedFetches = map[string]struct{ host, path, body, refusal string }{
	"anthropic": {
		models.Anthropic, "/v1/messages",
		`{"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}], "messages": [{"role": "user", "content": "Fetch %s"}]}`,
		`"type":"invalid_request_error"},"type":"error"}`,
	},
	"openai": {
		models.OpenAI, "/v1/responses",
		`{"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "%s"}]}]}`,
		`{"error":{"code":"hosted_denied"`,
	},
	"google": {
		models.Google, "/v1beta/models/gemini:generateContent",
		`{"tools": [{"url_context": {}}], "contents": [{"parts": [{"text": "Read %s"}]}]}`,
		`{"error":{"code":400`,
	},
}

// heldHosted waits until the one prompt that shows url holds a request.
func heldHosted(t *testing.T, h *lab.Home, url string) (prompt api.Prompt) {
	t.Helper()
	lab.Eventually(t, "a prompt that shows "+url, func() bool {
		var prompts []api.Prompt
		lab.Check(t, json.Unmarshal([]byte(h.Run(t, "prompts", "--json").OK().Stdout), &prompts))
		i := slices.IndexFunc(prompts, func(p api.Prompt) bool {
			return p.Kind == api.PromptHosted && p.Waiting == 1 && slices.ContainsFunc(p.Hosted.Uses, func(u api.HostedUse) bool { return u.URL == url })
		})
		if i >= 0 {
			prompt = prompts[i]
		}
		return i >= 0
	})
	return prompt
}

func TestHostedFetchIsHeldForEachAPI(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t, lab.TrustOrigins(t), lab.Set("sandbox.network.hosted_tools", "ask"))
	s := h.NewSandbox(t, "--allow", models.Anthropic, "--allow", models.OpenAI, "--allow", "*.googleapis.com")
	h.Start(t, "watch", "--json").AwaitStderr("watching for prompts")

	for name, fetch := range hostedFetches {
		t.Run(name, func(t *testing.T) {
			model := models.New(t, models.Turn{Text: "the model's answer"})
			post := func(body string) *lab.Process {
				return h.Start(t, "exec", s.ID, "--", "curl", "-sS", "--json", body, "-H", "Authorization: Bearer "+model.Key, "https://"+fetch.host+fetch.path)
			}
			shown, other := "https://"+name+".test/shown", "https://"+name+".test/other"
			first, second := post(fmt.Sprintf(fetch.body, shown)), post(fmt.Sprintf(fetch.body, other))
			yes, no := heldHosted(t, h, shown), heldHosted(t, h, other)
			if yes.Hosted.API != name || yes.Host != fetch.host || yes.ID == no.ID {
				t.Fatalf("the prompts are %+v and %+v", yes, no)
			}
			if heard := model.Requests(); len(heard) > 0 {
				t.Fatalf("while they were held, the provider heard %+v", heard)
			}
			post(`{"user": "an ordinary turn"}`).Wait().OK().WantText("the model's answer")

			h.Run(t, "approve", yes.ID).OK()
			first.Wait().OK().WantText("the model's answer")
			h.Run(t, "deny", heldHosted(t, h, other).ID).OK()
			second.Wait().OK().WantText(fetch.refusal, "the user denied")

			again := post(fmt.Sprintf(fetch.body, shown))
			h.Run(t, "deny", heldHosted(t, h, shown).ID).OK()
			again.Wait().OK().WantText(fetch.refusal)
			if heard := model.Requests(); len(heard) != 2 || heard[1].Body != fmt.Sprintf(fetch.body, shown) {
				t.Errorf("the provider heard %+v", heard)
			}
		})
	}
}

func TestLargeTurnsAtOnceLeaveTheSidecarRunning(t *testing.T) {
	t.Parallel()
	model := models.New(t, models.Turn{Text: "seen"})
	s := lab.NewHome(t, lab.TrustOrigins(t), lab.Set("sandbox.network.hosted_tools", "deny")).NewSandbox(t, "--allow", models.Anthropic)
	sidecar := s.Container(t, "sidecar")
	const post = `curl -sS -X POST -H Content-Type:application/json -H X-Api-Key:%s -T /tmp/turn https://api.anthropic.com/v1/messages`
	s.Sh(t, `{ printf '{"messages": [{"content": [{"type": "image", "source": {"data": "'; head -c 60M /dev/zero | tr '\0' A; printf '"}}]}]}'; } >/tmp/turn`).OK()

	s.Sh(t, "for i in $(seq 16); do "+post+" & done; wait", "no-such-key") // twice the sidecar's memory
	s.Sh(t, post, model.Key).OK().WantText("seen")
	if !strings.HasSuffix(model.Requests()[0].Body, `AA"}}]}]}`) || s.Container(t, "sidecar") != sidecar {
		t.Error("the turn was cut short, or the sidecar was replaced")
	}
}
