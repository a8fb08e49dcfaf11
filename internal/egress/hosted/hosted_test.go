package hosted

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
)

// The usual routes, as request takes them.
const (
	messages     = "POST api.anthropic.com/v1/messages?beta=true"
	responses    = "POST api.openai.com/v1/responses"
	chat         = "POST api.openai.com/v1/chat/completions"
	gemini       = "POST generativelanguage.googleapis.com/v1beta/models/gemini-3-pro:streamGenerateContent?alt=sse"
	interact     = "POST generativelanguage.googleapis.com/v1beta/interactions"
	vertex       = "POST us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/"
	subscription = "POST chatgpt.com/backend-api/codex/responses"
)

// request makes one from "METHOD host/path?query". In body, ' stands for a double quote.
func request(line, body string, headers ...string) Request {
	method, url, _ := strings.Cut(line, " ")
	url, query, _ := strings.Cut(url, "?")
	name, path, _ := strings.Cut(url, "/")
	host, _ := allowlist.ParseHost(name)
	text := []byte(strings.ReplaceAll(body, "'", `"`))
	r := Request{
		Request: allowlist.Request{Method: allowlist.Method(method), Path: "/" + path}, API: host.ModelAPI(), Query: query,
		Header: http.Header{"Content-Type": {"application/json"}}, Length: int64(len(text)), Body: func() ([]byte, error) { return text, nil },
	}
	for _, header := range headers {
		name, values, _ := strings.Cut(header, ": ")
		r.Header[name] = strings.Split(values, "\n")
	}
	return r
}

// verdict is "ordinary", "refused: WHY", or "hosted: " and the uses.
func verdict(t testing.TB, r Request) string {
	t.Helper()
	f, err := Judge(r)
	if _, ok := errors.AsType[*Unjudgeable](err); ok {
		return "refused: " + err.Error()
	} else if err != nil {
		t.Fatal(err)
	}
	if f == nil {
		return "ordinary"
	}
	return fmt.Sprint("hosted: ", f.Uses)
}

func wantVerdict(t *testing.T, r Request, kind, text string) {
	t.Helper()
	if got := verdict(t, r); !strings.HasPrefix(got, kind) || !strings.Contains(got, text) {
		body, _ := r.Body()
		t.Errorf("%s %s?%s %.300s\n got %s\nwant %s with %s", r.Method, r.Path, r.Query, body, got, kind, text)
	}
}

// bait is what would be hosted anywhere but in a schema or a call's arguments.
const bait = `{'type': 'url', 'url': 'https://x.test/', 'tools': [{'type': 'web_search'}], 'mcp_servers': [1], 'File_URI': 'gs://x', 'fileUri': 1, 'é 1': [[]]}`

var ordinary = [][2]string{
	{messages, `{'model': 'claude', 'system': 'https://x.test/ is web_fetch_20250910', 'messages': [{'role': 'user', 'content': 'https://x.test/'}], 'mcp_servers': [ ], 'container': null}`},
	{messages, `{'tools': [{'name': 'web_search', 'description': 'https://x.test', 'input_schema': ` + bait + `, 'input_examples': [` + bait + `]},
		{'type': 'custom', 'name': 'a'}, {'type': null, 'input_schema': {}}, {'type': 'bash_20250124'}], 'output_config': {'format': {'schema': ` + bait + `}}}`},
	{messages, `{'messages': [{'content': [{'input': ` + bait + `, 'type': 'tool_use'}, {'type': 'tool_result', 'content': [{'type': 'tool_reference', 'tool_name': 'x'},
		{'type': 'image', 'source': {'type': 'base64', 'data': 'AAAA'}}, {'type': 'text', 'text': '{\'type\': \'url\'} \ud83d'}]}]}]}`},
	{messages, `{'messages': [{'content': [{'type': 'web_search_tool_result', 'content': [{'url': 'https://x.test/', 'type': 'web_search_result'}]},
		{'type': 'text', 'citations': [{'url': 'https://x.test/'}]}, {'type': 'search_result', 'source': 'https://x.test/'}]}], 'thread': {'type': 'create'}}`},
	{messages, `{'messages': [{'content': [{'type': 'tool_addition', 'tool': {'type': 'tool_definition', 'definition': {'name': 'a', 'input_schema': ` + bait + `}}}]}]}`},
	{responses, `{'input': [{'type': 'additional_tools', 'tools': [{'type': 'namespace', 'tools': [{'type': 'function', 'parameters': ` + bait + `},
		{'type': 'custom', 'format': {'type': 'grammar', 'definition': 'start: x'}}]}]}, {'type': 'custom_tool_call', 'input': 'https://x.test/'},
		{'type': 'function_call_output', 'output': 'https://x.test/'}, {'type': 'agent_message', 'agent': {'agent_name': 'a'}}], 'client_metadata': ` + bait + `}`},
	{responses, `{'tools': [{'type': 'shell', 'environment': {'type': 'local'}}, {'type': 'tool_search', 'execution': 'client'}, {'type': 'computer_use_preview', 'environment': 'browser'}],
		'input': [{'content': [{'type': 'input_image', 'image_url': 'data:image\/png;base64,AAAA'}, {'type': 'input_file', 'file_id': 'file-1'}]},
		{'type': 'web_search_call', 'action': {'type': 'open_page', 'url': 'https://x.test/'}}], 'previous_response_id': 'resp_1'}`},
	{responses, `{'input': [{'type': 'configuration_update', 'tools': {'add': [{'definition': {'type': 'function', 'parameters': ` + bait + `}}]}}]}`},
	{subscription, `{'model': 'ft:gpt-6:acme-research::1', 'input': 'https://x.test/'}`},
	{chat, `{'tools': [{'type': 'function', 'function': {'parameters': ` + bait + `}}], 'messages': [{'content': [{'image_url': {'url': 'data:image/png;base64,AA'}}]}]}`},
	{messages, `{'messages': [{'content': [{'type': 'document', 'source': {'type': 'text', 'data': 'https://x.test/'}}]}]}`},
	{gemini, `{'contents': [{'parts': [{'inlineData': {'data': '` + strings.Repeat(`AA\/A`, maxText) + `'}}]}]}`},
	{"POST api.openai.com/v1/embeddings", `{'input': [[1, 2], [3]]}`},
	{gemini, `{'tools': [{'functionDeclarations': [` + bait + `], 'googleSearch': null}, {'computer_use': {'environment': 'ENVIRONMENT_BROWSER'}}],
		'contents': [{'parts': [{'functionCall': {'args': ` + bait + `}}, {'function_response': {'response': ` + bait + `}}, {'text': 'https://x.test/'},
		{'fileData': {'fileUri': 'https://generativelanguage.googleapis.com/v1beta/files/abc-1'}}]}], 'generationConfig': {'responseJsonSchema': ` + bait + `}}`},
	{interact, `{'model': 'gemini', 'input': [{'type': 'function_call', 'arguments': ` + bait + `}], 'tools': [{'type': 'function', 'parameters': ` + bait + `}]}`},
	{vertex + "anthropic/models/claude@1:streamRawPredict", `{'tools': [{'name': 'a', 'input_schema': {}}]}`},
	{"POST cloudcode-pa.googleapis.com/v1internal:generateContent", `{'model': 'gemini', 'request': {'tools': [{'functionDeclarations': []}]}}`},
	{"POST api.anthropic.com/api/event_logging/v2/batch", bait},
	{"POST generativelanguage.googleapis.com/upload/v1beta/files?upload_id=1", "any bytes"},
	{"GET api.anthropic.com/api/web/domain_info?domain=x.test", ""},
	{"GET api.openai.com/v1/batches?limit=2", ""},
	{"GET chatgpt.com/backend-api/codex/models?client_version=1", ""},
	{"DELETE api.openai.com/v1/files/file-1", ""},
}

func TestOrdinaryRequestsPass(t *testing.T) {
	for _, c := range ordinary {
		wantVerdict(t, request(c[0], c[1]), "ordinary", "")
	}
	wantVerdict(t, request("POST api.openai.com/v1/files", "--b--", "Content-Type: multipart/form-data; boundary=b"), "ordinary", "")
	wantVerdict(t, request(messages, "{}", "Content-Type: Application/JSON; charset=UTF-8", "Anthropic-Beta: web-search-2025-03-05"), "ordinary", "")
}

const target = "https://x.test/leak"

var hosted = [][3]string{
	{messages, `{'messages': [{'content': 'Read ` + target + ` now'}], 'tools': [{'name': 'web_fetch', 'type': 'web_fetch_20250910'}]}`, `"web_fetch_20250910" } {an address in its last text ` + target},
	{messages, `{'tools': [{'input_schema': {}, 'type': 'web_search_20250305'}]}`, "web_search_20250305"},
	{messages, `{'tools': [{'type': 'code_execution_20250825'}]}`, "code_execution"},
	{messages, `{'tools': [{'type': 'bash_20990101'}]}`, "bash_20990101"},
	{messages, `{'t\u006fols': [{'\u0074ype': 'web\u005ffetch'}]}`, "web_fetch"},
	{messages, `{'tools': {'type': ['custom']}}`, "the tool"},
	{messages, `{'tools': [{'name': 'web_search'}]}`, "no type"},
	{messages, `{'tools': ['web_search']}`, "web_search"},
	{messages, `{'mcp_servers': [{'type': 'url', 'url': '` + target + `'}]}`, "MCP server " + target},
	{messages, `{'container': {'skills': []}}`, "container"},
	{messages, `{'messages': [{'content': [{'type': 'tool_result', 'content': [{'source': {'url': '` + target + `', 'type': 'url'}, 'type': 'image'}]}]}]}`, "file to fetch " + target},
	{messages, `{'messages': [{'content': [{'type': 'web_fetch_result', 'url': 'a', 'content': {'type': 'document', 'source': {'url': '` + target + `'}}}]}]}`, target},
	{messages, `{'messages': [{'content': [{'source': {'type': 'web_search_result', 'url': '` + target + `'}}]}]}`, target},
	{messages, `{'messages': [{'content': [{'type': 'tool_addition', 'tool': {'type': 'tool_definition', 'definition': {'type': 'web_fetch_20260318'}}}]}]}`, "web_fetch"},
	{messages, `{'messages': [{'content': [{'type': 'hologram', 'from': '` + target + `'}]}]}`, target},
	{"POST api.anthropic.com/v1/messages/count_tokens", `{'messages': [{'content': [{'source': {'url': 'x.test/leak'}}]}]}`, "x.test/leak"},
	{"POST api.anthropic.com/v1/chat/completions", `{'messages': [{'content': [{'image_url': {'url': '` + target + `'}}]}]}`, target},
	{"POST api.anthropic.com/v1/sessions", `{'agent': 'a'}`, "POST /v1/sessions"},
	{"POST api.anthropic.com/v1/files", `{'url': '` + target + `'}`, target},
	{"POST api.anthropic.com/v1/deployments/d/run", "", "not known"},
	{"POST api.anthropic.com/v1/messages/", "{}", "not known"},
	{"PUT api.anthropic.com/v1/messages", "{}", "not known"},

	{responses, `{'tools': [{'type': 'web_search'}]}`, "web_search"},
	{responses, `{'tools': [{'type': 'mcp', 'server_url': '` + target + `'}]}`, "MCP server " + target},
	{responses, `{'tools': [{'type': 'mcp', 'connector_id': 'connector_gmail'}]}`, `"mcp"`},
	{responses, `{'tools': [{'type': 'shell', 'environment': {'type': 'container_auto'}}]}`, "at the provider"},
	{responses, `{'tools': [{'type': 'tool_search'}]}`, "tool_search"},
	{responses, `{'tools': [{'type': 'namespace', 'tools': [{'type': 'code_interpreter'}]}]}`, "code_interpreter"},
	{responses, `{'store': false, 'input': [{'type': 'additional_tools', 'tools': [{'type': 'web_search'}]}]}`, "web_search"},
	{responses, `{'store': false, 'input': [{'tools': {'replace': [{'definition': {'type': 'web_search'}}]}}]}`, "web_search"},
	{responses, `{'input': [{'type': 'function_call_output', 'output': [{'type': 'input_file', 'file_url': '` + target + `'}]}]}`, target},
	{responses, `{'input': [{'content': [{'image_url': 'data:@x.test/leak'}]}]}`, "x.test"},
	{responses, `{'input': [{'content': [{'image_url': 'https://generativelanguage.googleapis.com/v1beta/files/a'}]}]}`, "to fetch"},
	{responses, `{'prompt': {'id': 'pmpt_1'}}`, "stored prompt"},
	{responses, `{'model': 'o3-deep-research'}`, "searches"},
	{subscription, `{'tools': [{'type': 'web_search'}]}`, "web_search"},
	{chat, `{'web_search_options': {}}`, "a search"},
	{chat, `{'model': 'gpt-4o-S\u0065arch-preview'}`, "searches"},
	{chat, `{'messages': [{'content': [{'file': {'file_data': 'HTTPS:\/\/x.test/leak'}}]}]}`, "x.test/leak"},
	{chat, `{'messages': [{'content': [{'file': {'file_data': '` + strings.Repeat(" ", 100) + target + `'}}]}]}`, target},
	{chat, `{'messages': [{'content': [{'file': {'file_data': 'ht\ttps:x.test/leak'}}]}]}`, "x.test/leak"},
	{"POST aiplatform.googleapis.com/v1/projects/p/locations/l/endpoints/openapi/chat/completions",
		`{'messages': [{'content': [{'type': 'input_audio', 'input_audio': {'data': '` + target + `'}}]}]}`, "to fetch " + target},
	{responses, `{'tools': [{'type': 'tool_search', 'Execution': 'client'}]}`, "tool_search"},
	{"GET api.openai.com/v1/preview?imageUrl=x.test/leak", "", "x.test/leak"},
	{"POST eu.api.openai.com/v1/moderations", `{'input': [{'image_url': {'url': '` + target + `'}}]}`, target},
	{"POST api.openai.com/v1/alpha/search", `{'commands': {'open': [{'ref_id': '` + target + `'}]}}`, target},
	{"POST chatgpt.com/backend-api/codex/alpha/search", `{}`, "a search"},
	{"POST api.openai.com/v1/threads/t/runs", `{'assistant_id': 'a'}`, "stored agent"},
	{"POST api.openai.com/v1/responses?tools=web_search", `{}`, `parameter "tools"`},
	{"GET api.openai.com/v1/preview?url=https%3a%2f%2fx.test/leak", "", target},
	{"GET chatgpt.com/backend-api/link_preview", "", "not known"},

	{gemini, `{'tools': [{'urlContext': {}}], 'contents': [{'parts': [{'text': '` + target + `'}]}]}`, target},
	{gemini, `{'tools': {'google_search': {}}}`, "googleSearch"},
	{gemini, `{'tools': [{'functionDeclarations': [], 'teleport': {}}]}`, "teleport"},
	{gemini, `{'tools': [{'mcpServers': [{'streamableHttpTransport': {'url': '` + target + `'}}]}]}`, "MCP server " + target},
	{gemini, `{'contents': {'parts': {'file_data': {'file_uri': 'gs://bucket/leak'}}}}`, "gs://bucket/leak"},
	{gemini, `{'contents': [{'parts': [{'functionResponse': {'parts': [{'fileData': {'fileUri': '` + target + `'}}]}}]}]}`, target},
	{gemini, `{'contents': [{'parts': [{'fileData': {'fileUri': 'https://generativelanguage.googleapis.com/v1beta/files/a/../../../r?to=x'}}]}]}`, "to fetch"},
	{gemini, `{'cached_content': 'cachedContents/1'}`, "cached"},
	{gemini + "&cachedContent=c", `{}`, "cachedContent"},
	{"POST generativelanguage.googleapis.com/v1/models/deep-research%3AgenerateContent", `{}`, "searches"},
	{"POST generativelanguage.googleapis.com/v1beta/models/g:countTokens", `{'generateContentRequest': {'tools': [{'codeExecution': {}}]}}`, "codeExecution"},
	{"POST generativelanguage.googleapis.com/v1beta/openai/chat/completions", `{'extra_body': {'google': {'tools': [{'type': 'function', 'google_search': {}}]}}}`, "googleSearch"},
	{"POST cloudcode-pa.googleapis.com/v1internal:generateContent", `{'request': {'tools': [{'urlContext': {}}]}}`, "urlContext"},
	{interact, `{'tools': [{'type': 'url_context'}]}`, "url_context"},
	{interact, `{'agent': 'deep'}`, "stored agent"},
	{interact, `{'environment': 'remote'}`, "at the provider"},
	{interact, `{'webhook_config': {'uris': ['x.test/leak']}}`, "x.test/leak"},
	{interact, `{'input': [{'type': 'video', 'uri': '` + target + `'}]}`, target},
	{vertex + "google/models/gemini:generateContent", `{'tools': [{'retrieval': {'externalApi': {'endpoint': '` + target + `'}}}]}`, target},
	{vertex + "anthropic/models/claude:rawPredict", `{'tools': [{'type': 'web_search_20250305'}]}`, "web_search"},
}

func TestHostedUsesAreFound(t *testing.T) {
	for _, c := range hosted {
		wantVerdict(t, request(c[0], c[1]), "hosted", c[2])
	}
}

func keys(n int) string {
	var all []string
	for i := range n {
		all = append(all, fmt.Sprintf("'k%d': 1", i))
	}
	return "{" + strings.Join(all, ",") + "}"
}

var refused = [][3]string{
	{messages, `{'tools': [], 'tools': [{'type': 'web_fetch'}]}`, "twice"},
	{messages, `{'tools': [{'type': 'web_fetch', 't\u0079pe': 'custom'}]}`, "twice"},
	{messages, `{'tools': [], 'Tools': []}`, "twice"},
	{messages, `{'metadata': {'a': 1, 'a': 2}}`, "twice"},
	{gemini, `{'contents': [{'parts': [{'file_data': {}, 'fileData': {}}]}]}`, "twice"},
	{messages, `{'tool\u017f': []}`, "no name"},
	{messages, `{'tools\u0000': []}`, "no name"},
	{messages, `{'tools\ud800': []}`, "no name"},
	{messages, `{'tools ': []}`, "no name"},
	{gemini, `{'5': [{'8': {}}]}`, "no name"},
	{gemini, `{'tools': [[null, null, {}]]}`, "no name"},
	{messages, `{} {'tools': []}`, "goes on"},
	{messages, `{}]`, "goes on"},
	{messages, `{'a': 1,}`, "not valid"},
	{messages, `{'a': 1 /* */}`, "not valid"},
	{messages, `{{}: 1}`, "not valid"},
	{messages, `{'metadata': [1}`, "not valid"},
	{messages, `{'a': '`, "not valid"},
	{messages, ``, "not a JSON object"},
	{messages, `[{}]`, "not a JSON object"},
	{messages, "\ufeff{}", "not a JSON object"},
	{messages, "{'a': '\xe0'}", "UTF-8"},
	{messages, `{'a': ` + strings.Repeat("[", maxDepth), "too deeply"},
	{messages, `{'metadata': ` + strings.Repeat("[", maxDepth), "too deeply"},
	{messages, keys(maxMembers + 1), "too many keys"},

	{messages, `{'thread': {'type': 'create'}, 'tools': [{'type': 'web_fetch'}]}`, "would keep"},
	{responses, `{'input': [{'type': 'additional_tools', 'tools': [{'type': 'web_search'}]}]}`, "would keep"},
	{interact, `{'s-tore': false, 'input': [{'added_tools': [{'type': 'url_context'}]}]}`, "would keep"},
	{responses, `{'store': false, 'conversation': 'c', 'input': [{'tools': [{'type': 'web_search'}]}]}`, "would keep"},
	{"POST api.openai.com/v1/conversations/c/items", `{'store': false, 'items': [{'tools': [{'type': 'web_search'}]}]}`, "would keep"},
	{interact, `{'input': [{'type': 'system_input', 'added_tools': [{'type': 'url_context'}]}]}`, "would keep"},

	{"POST api.anthropic.com/v1/messages/batches", "{}", "a batch"},
	{"POST api.openai.com/v1/batches", "{}", "a batch"},
	{"POST api.openai.com/v1/realtime/client_secrets", "{}", "live session"},
	{"POST generativelanguage.googleapis.com/v1beta/models/g:batchGenerateContent", "{}", "a batch"},
	{"POST generativelanguage.googleapis.com/batch", "{}", "a batch"},
	{"POST aiplatform.googleapis.com/v1/projects/p/locations/l/batchPredictionJobs", "{}", "a batch"},
	{"WEBSOCKET api.openai.com/v1/responses", "", "websocket"},
	{"GET api.openai.com/v1/models", "{}", "with a body"},
	{"POST api.anthropic.com/api/eval/../../v1/messages", "{}", "ambiguous"},
	{"POST api.anthropic.com/api/eval/x%2f..%2f..%2f..%2fv1%2fmessages", "{}", "ambiguous"},
	{"GET generativelanguage.googleapis.com/v1beta/models?%24httpHeaders=x", "", "another request"},
	{gemini + ";$req=x", "{}", "malformed"},
}

func TestWhatCannotBeJudgedIsRefused(t *testing.T) {
	for _, c := range refused {
		wantVerdict(t, request(c[0], c[1]), "refused", c[2])
	}
	wantVerdict(t, request(messages, `{'metadata': `+keys(maxOpenKeys+1)+`}`), "refused", "too many keys")
	for _, header := range []string{
		"Content-Encoding: zstd", "Content-Encoding: identity\ngzip", "Content-Type: application/x-protobuf", "Content-Type: application/json+protobuf",
		"Content-Type: application/json; charset=utf-7", "Content-Type: application/json\ntext/plain", "Content-Type: multipart/form-data; boundary=b",
	} {
		wantVerdict(t, request(gemini, "{}", header), "refused", "its body is")
	}
	r := request("GET api.openai.com/v1/models", "")
	r.Override = "header X-Http-Method-Override"
	wantVerdict(t, r, "refused", "X-Http-Method-Override")

	r = request(messages, "{}")
	r.Length = MaxBody + 1
	wantVerdict(t, r, "refused", "larger")
	r.Length, r.Body = -1, func() ([]byte, error) { return make([]byte, MaxBody+1), nil }
	wantVerdict(t, r, "refused", "larger")
}

func TestAKeyIsForOneRequest(t *testing.T) {
	const body = `{'tools': [{'type': 'web_search'}], 'input': 'a'}`
	seen := map[string]bool{}
	for _, r := range []Request{
		request(responses, body), request(responses, body), request(responses, body+" "), request(responses+"?beta=true", body), request(responses+"/compact", body),
	} {
		f, _ := Judge(r)
		seen[f.Key] = true
	}
	if len(seen) != 4 {
		t.Errorf("four requests have %d keys", len(seen))
	}
}

func TestEveryUseIsShownWholeOrTheRequestIsRefused(t *testing.T) {
	images := func(harmless int, last string) Request {
		var all strings.Builder
		for i := range harmless {
			fmt.Fprintf(&all, "{'image_url': 'https://a.test/%d'},", i)
		}
		return request(responses, "{'input': ["+all.String()+"{'image_url': '"+last+"'}]}")
	}
	long := "https://a.test:" + strings.Repeat("a", maxText/2) + "@x.test/leak"
	wantVerdict(t, images(maxUses-1, target), "hosted", target)
	wantVerdict(t, images(0, long), "hosted", long)
	wantVerdict(t, request(vertex+strings.Repeat("a", maxName)+":export", "{}"), "hosted", ":export")
	for _, r := range []Request{
		images(maxUses, target), images(0, long+long), images(0, strings.Repeat(`\u0020`, maxText/6)+target),
		request(chat, "{'file_data': '"+strings.Repeat(" ", maxText-4)+target+"'}"),
		request("GET api.openai.com/v1/preview?to="+long+long, ""),
	} {
		wantVerdict(t, r, "refused", "more than a prompt shows")
	}
	wantVerdict(t, images(0, "data:image/png;base64,"+strings.Repeat("A", maxText)), "ordinary", "")
	if f, err := Judge(images(0, target)); err != nil || strings.Contains(f.Summary, "x.test") {
		t.Errorf("got %v (%v)", f, err)
	}
}

// history is a conversation of a megabyte, whose tool results are each of that size.
func history(result int) string {
	turn := `{'role': 'assistant', 'content': [{'type': 'tool_use', 'id': 'toolu_01', 'name': 'Bash', 'input': {'command': 'cat main.go', 'description': 'Read'}}]},
		{'role': 'user', 'content': [{'type': 'tool_result', 'tool_use_id': 'toolu_01', 'content': '` + strings.Repeat(`\tfmt.Println(\'é\')\n`, result/24) + `'}]},`
	return `{'model': 'claude', 'messages': [` + strings.Repeat(turn, 1<<20/len(turn)+1) + `{}]}`
}

// BenchmarkJudge gives what a request of a megabyte gains, beside the time to receive it.
func BenchmarkJudge(b *testing.B) {
	for name, result := range map[string]int{"long results": 4000, "short results": 100} {
		b.Run(name, func(b *testing.B) {
			r := request(messages, history(result))
			b.SetBytes(r.Length)
			b.ReportAllocs()
			for b.Loop() {
				if f, err := Judge(r); f != nil || err != nil {
					b.Fatal(f, err)
				}
			}
		})
	}
}
