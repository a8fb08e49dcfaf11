package advice

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/internal/allowlist"
)

func host(t *testing.T, name string) allowlist.Host {
	t.Helper()
	h, err := allowlist.ParseHost(name)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func rules(t *testing.T, list string) (parsed []allowlist.Rule) {
	t.Helper()
	for _, text := range strings.Fields(list) {
		r, err := allowlist.ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, r)
	}
	return parsed
}

func kinds(a api.Advice) string {
	var words []string
	for _, w := range a.Warnings {
		words = append(words, string(w.Kind))
	}
	return strings.Join(words, " ")
}

func TestWarnings(t *testing.T) {
	allowed := rules(t, "github.com pypi.org *.pythonhosted.org registry.npmjs.org apple.com go.dev *.co.uk docs.rs")
	for want, names := range map[string]string{
		"": `example.com codeload.github.com raw.githubusercontent.com pages.github.io fonts.googleapis.com pypy.org
			static.crates.io npmjs.com r3---sn-4g5e6nzz.googlevideo.com
			cloudresourcemanager.googleapis.com productionresultssa12.example.net docs.python.org ample.com
			ec2-203-0-113-5.eu-west-1.example.com bücher.example.de www.bbc.co.uk localhost`,
		"lookalike": `githuh.com gihtub.com api.g1thub.com git-hub.com github.co pypl.org аррӏе.com applé.com
			github.com.example.net pypi.org-mirror.net nprnjs.org`,
		"random": `4a6f686e20446f653a70617373.example.com mfrggzdfmztwq2lknnwg23tp.t.example.com
			4111111111111111.example.com ` + strings.Repeat("abcde.", 20) + "example.com",
		"uploads": "generativelanguage.googleapis.com webhook.site www.pastebin.com api.github.com x.ngrok.io mine.workers.dev b.s3.amazonaws.com",
	} {
		for _, name := range strings.Fields(names) {
			if got := kinds(For(host(t, name), 443, allowed)); got != want {
				t.Errorf("%s: got warnings %q, want %q", name, got, want)
			}
		}
	}
}

func TestADotThatIsLostOrMadeADash(t *testing.T) {
	allowed := rules(t, "api.github.com perl.org *.usercontent.org download.nodejs.org *.python.org *.go.dev x.ai *.apple.com:443")
	for name, imitated := range map[string]string{
		"api-github.com": "api.github.com", "apigithub.com": "api.github.com", "v3.api-g1thub.com": "api.github.com",
		"githuh.com": "api.github.com", "github-com.net": "api.github.com", "api-github-com.example.net": "api.github.com",
		"download-nodejs.org": "download.nodejs.org", "downloadnodejs.org": "download.nodejs.org",
		"wwwperl.org": "perl.org", "www-perl.org": "perl.org", "perlorg.net": "perl.org",
		"files-usercontent.org": "*.usercontent.org", "mirrorusercontent.org": "*.usercontent.org", "store-apple.com": "*.apple.com:443",

		"micropython.org": "", "pineapple.com": "", "lets-go.dev": "", "cargo.dev": "", "x-ai.example.com": "", "testperl.net": "",
		"github-community.example.com": "", "api.gitlab.com": "",
	} {
		got := lookalike(host(t, name), allowed)
		if (got == "") != (imitated == "") || got != "" && !strings.Contains(got, " "+imitated+", which is allowed") {
			t.Errorf("%s: got %q, want a warning about %q", name, got, imitated)
		}
	}
}

func TestForeignLettersThatReadAsLatinNeedNoRule(t *testing.T) {
	for want, names := range map[string]string{
		"lookalike": "аррӏе.com ѕсоре.example.net раураӏ.com pаypal.com οκ.com ɡoogle.com gɪthub.com g००gle.com ⲥⲟⲣ.com gitᏂub.com",
		"":          "bücher.de københavn.dk kırmızı.com łódź.pl яндекс.com метро.рф почта.рф νερό.gr 例え.jp 10.example.com",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := kinds(For(host(t, name), 443, nil)); got != want {
				t.Errorf("%s: got warnings %q, want %q", name, got, want)
			}
		}
	}
}

func TestForeignLettersAreFlaggedUnderAnAllowedDomain(t *testing.T) {
	if got := kinds(For(host(t, "арр.example.com"), 443, rules(t, "app.example.com"))); got != "lookalike" {
		t.Errorf("got warnings %q", got)
	}
}

func TestADomainThatIsAllowedImitatesNothing(t *testing.T) {
	if got := kinds(For(host(t, "cdn.example.co"), 443, rules(t, "example.com example.co"))); got != "" {
		t.Errorf("got warnings %q", got)
	}
}

func TestOnlyTheEndsOfALongListAreSearched(t *testing.T) {
	filler := slices.Repeat(rules(t, "filler.org"), 50_000)
	allowed := slices.Concat(rules(t, "firstname.com"), filler, rules(t, "middlename.com"), filler, rules(t, "lastname.com"))
	for name, want := range map[string]string{"firstnane.com": "lookalike", "middlenane.com": "", "lastnane.com": "lookalike"} {
		if got := kinds(For(host(t, name), 443, allowed)); got != want {
			t.Errorf("%s: got warnings %q, want %q", name, got, want)
		}
	}
}

func TestWildcard(t *testing.T) {
	for _, c := range []struct {
		name string
		port uint16
		want string
	}{
		{"a.b.example.com", 443, "*.example.com"},
		{"git.example.com", 22, "*.example.com:22"},
		{"www.example.co.uk", 80, "*.example.co.uk"},
		{"www.me.github.io", 443, "*.me.github.io"},
		{"example.com", 443, ""},
		{"me.github.io", 443, ""},
		{"sts.amazonaws.com", 443, ""},
		{"sts.us-east-1.amazonaws.com", 443, ""},
		{"me.oast.fun", 443, ""},
	} {
		if got := For(host(t, c.name), c.port, nil).Wildcard; got != c.want {
			t.Errorf("%s:%d: got %q, want %q", c.name, c.port, got, c.want)
		}
	}
}

func TestCoversPublicSuffix(t *testing.T) {
	for rule, want := range map[string]bool{
		"*.co.uk": true, "*.amazonaws.com": true, "*.github.io:22": true, "*.example.com": false, "github.io": false,
	} {
		if got := CoversPublicSuffix(rules(t, rule)[0]); got != want {
			t.Errorf("%s: got %t", rule, got)
		}
	}
}

func TestUnicodeIsShownOnlyWhenHarmless(t *testing.T) {
	for name, want := range map[string]string{
		"example.com": "", "bücher.de": "bücher.de", "例え.jp": "例え.jp",
		"a\u2044b.com": "", "x\u0301\u0302\u0303\u0304.com": "",
	} {
		if got := For(host(t, name), 443, nil).Unicode; got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func ExampleFor() {
	h, _ := allowlist.ParseHost("git.example.com")
	for _, port := range []uint16{443, 22} {
		out, _ := json.Marshal(For(h, port, nil))
		fmt.Println(string(out))
	}
	// Output:
	// {"domain":"example.com","wildcard":"*.example.com","warnings":[]}
	// {"domain":"example.com","wildcard":"*.example.com:22","warnings":[{"kind":"port","message":"Port 22 is usually SSH, not the web."}]}
}
