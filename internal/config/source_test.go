package config

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

// savedVariants returns the full example as editors save it and people type it.
func savedVariants() map[string]string {
	text := fullText()
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	return map[string]string{
		"BOM":              "\ufeff" + text,
		"CRLF":             edit("\n", "\r\n"),
		"CR":               edit("\n", "\r"),
		"UTF-16LE":         inUTF16("\ufeff"+edit("\n", "\r\n"), binary.LittleEndian),
		"UTF-16BE":         inUTF16("\ufeff"+text, binary.BigEndian),
		"document markers": "---\n" + text + "---\n",
		"letter case":      edit("open", "Open", "deny\n", "DENY\n", "allowed.test", "Allowed.TEST", "64m", "64MiB", "true", "Yes", "36h", "36H"),
		"empty entries":    edit("      - allowed.test\n", "      -\n      - allowed.test\n      - ''\n      - $BLANK\n", "    - {volume", "    -\n    - {volume"),
		"repeated entries": edit("[denied.test]", "[denied.test, DENIED.test.]", "[11434]", "[11434, 11434]"),
		"quoted numbers":   edit(": 90", `: "90"`, ": 0.5", `: '0.5'`, "11434", `" 11434"`, "pids: 64", `pids: "64"`),
		"units":            edit(": 600", ": 10m", ": 90", ": 1m30s", "1536m", "1.5Gi", "36h", "1.5d"),
		"one entry":        edit("[denied.test]", "denied.test", "[11434]", "11434"),
		"anchors":          "x-base: &base {approval: deny, mode: isolated}\n" + edit("approval: deny", "<<: *base"),
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := mustDecode(t, fullText())
	for name, text := range savedVariants() {
		t.Run(name, func(t *testing.T) {
			if text == fullText() {
				t.Fatal("the variant changes nothing")
			}
			wantEqual(t, mustDecode(t, text), want)
		})
	}
}

// inNetwork puts lines under sandbox.network, from line 3.
func inNetwork(lines ...string) string {
	return "sandbox:\n  network:\n    " + strings.Join(lines, "\n    ") + "\n"
}

// mistakes gives the line and the cause that each file must be refused with.
var mistakes = map[string]string{
	// Encodings.
	inUTF16("sandbox: {}", binary.LittleEndian): "1: .*UTF-16 with no byte order mark.*save the file as UTF-8",
	inUTF16("sandbox: {}", binary.BigEndian):    "1: .*UTF-16 with no byte order mark.*save the file as UTF-8",
	"\ufeffsandbox:\n  image: a # caf\xe9":      "2: .*not valid UTF-8",

	// Syntax.
	"```yaml\nsandbox: {}\n```":                               "1: .*code fence",
	"sandbox:\n  image:\u00a0a\n  seccomp: default":           "2: .*no-break space",
	"sandbox:\n\timage: a":                                    "2: .*tab",
	"sandbox:\n  image: a\n\tseccomp: default":                "3: .*tab",
	inNetwork("allow_domains:", "- a.test", "- *.b.test"):     `5: .*quotes, like "\*.example.org"`,
	inNetwork(`allow_domains: ["*.a.test", *.b.test]`):        "3: .*quotes",
	"sandbox:\n  environment:\n    KEY: *hunter2":             "3: .*quotes",
	inNetwork("mode: isolated", "mode: open"):                 `4: duplicate key "mode", first on line 3`,
	"sandbox: {}\nsandbox: {}":                                "2: duplicate key",
	"sandbox: {}\n---\nlauncher: {}":                          "2: a second YAML document",
	"sandbox:\n  image: 'a":                                   "2: not valid YAML",
	"sandbox:\n  image: a # caf\xe9":                          "2: .*UTF-8",
	inNetwork("allow_domains:", "# note\u2028    - b.test"):   "4: .*U\\+2028",
	"sandbox:\n\u00a0\u00a0image: a":                          "2: .*U\\+00A0",
	inNetwork("deny_domains:", "- !denied.test"):              "4: .*starts with !",
	inNetwork("allow_domains:", "- git.test: 22"):             "4: .*no space after a colon",
	inNetwork("mode:open"):                                    "2: .*space after each colon",
	inNetwork("mode: [open]"):                                 "3: .*not a list",
	"- sandbox":                                               "1: expected",
	"a: &a [*a]":                                              "1: .*aliases",
	"sandbox: &a {<<: *a}":                                    "1: .*aliases",
	"sandbox: {network: {upstream_proxy:http://a:hunter2@b}}": "1: .*space after the colon",

	// Keys.
	inNetwork("alow_domains: []"):        `3: unknown key "alow_domains" under sandbox.network; the nearest known key is "allow_domains"`,
	inNetwork("deny: []"):                `3: .*"deny_domains"`,
	inNetwork("Mode: open"):              `3: .*nearest known key is "mode"`,
	"sandbox:\n  mode: isolated":         "2: .*belongs under sandbox.network",
	"sandbox:\n  launcher: {}":           "2: .*start of its line",
	"sandbox: {mounts: [{readonly: y}]}": `1: .*"read_only"`,
	"sandbx: {}":                         `1: .*"sandbox"`,
	"Sandbox: {}":                        `1: .*"sandbox"`,
	"sandbox.network.mode: isolated":     `1: .*"sandbox"`,
	"sandbox:\nnetwork: {}":              "2: .*top level, but belongs under sandbox;",
	"deny_domains: [a.test]":             "1: .*belongs under sandbox.network",
	"deny-domains: [a.test]":             `1: .*"deny_domains", under sandbox.network`,
	"memory: 1g":                         "1: .*belongs under sandbox.resources",

	// Settings that nothing would enforce.
	inNetwork("presets: [pap]"):                                               `3: sandbox.network.presets: "pap" is not a preset`,
	"sandbox: {secrets: [{value: hunter2}]}":                                  "1: .*needs env",
	"sandbox: {provisioner_api_key: hunter2 x}":                               "1: .*no spaces",
	"sandbox: {replicas: 0}":                                                  "1: .*leave the key out",
	"sandbox: {overflow_policy: queue}":                                       "1: .*wait, reject or burst",
	"sandbox: {ownership: {ttl_multiplier: 1.5}}":                             "1: .*from 2",
	"sandbox: {ownership: {renewal_interval_seconds: .inf}}":                  "1: .*from 0.01",
	"sandbox: {ownership: {redis_url: hunter2}}":                              "1: .*redis://",
	"sandbox: {runtime: podman}":                                              "1: .*docker.*process",
	"launcher: {clients: [{key: hunter2}]}":                                   "1: .*needs a name and a key",
	"launcher: {clients: [{name: a, key: $BLANK}]}":                           "1: .*needs a name and a key",
	"launcher: {clients: [{name: admin, key: hunter2}]}":                      "1: .*admin's own",
	"launcher: {clients: [{name: a, key: hunter2}, {name: b, key: $SECRET}]}": "1: .*same key",
	"launcher: {clients_listen: a}":                                           "1: .*HOST:PORT",
	"launcher: {advertise_url: a}":                                            "1: .*http or https URL",

	// Values.
	inNetwork("allow_domains:", "- a.test", "- https://me:hunter2@b.test/hunter2"): `5: .*is a URL.*write "b.test"`,
	inNetwork("allow_domains: a.test, b.test"):                                     "3: .*entry of its own",
	inNetwork("allow_private: 10.1.0.5/16"):                                        "3: .*10.1.0.0/16",
	inNetwork("allow_addresses: 10.1.0.5"):                                         "3: .*port",
	inNetwork("mode: $BLANK"):                                                      `3: .*\$BLANK is not valid`,
	inNetwork("mode: $SECRET"):                                                     `3: .*\$SECRET is not valid`,
	inNetwork("host_ports: $SECRET"):                                               `3: .*in \$SECRET: write a port`,
	inNetwork("host_ports: [0]"):                                                   "3: .*1 to 65535",
	inNetwork("approval: allow"):                                                   "3: .*prompt or deny",
	inNetwork("approval_timeout: 0"):                                               "3: .*1 to 3600",
	inNetwork("approval_timeout: 61m"):                                             "3: .*1 to 3600",
	inNetwork("temporary_grant_ttl: 29"):                                           "3: .*30 to 3600",
	inNetwork("uplink: Host"):                                                      "3: .*cannot be an uplink",
	inNetwork("uplink: none"):                                                      "3: .*cannot be an uplink",
	inNetwork("uplink: container:a"):                                               "3: .*cannot be an uplink",
	inNetwork("dns_servers: dns.test"):                                             "3: .*address",
	inNetwork("upstream_proxy: socks5://me:hunter2@p.test"):                        "3: .*http or https",
	inNetwork("upstream_proxy: http://me:hunter2/@p.test"):                         "3: .*percent-encode",
	inNetwork("limits: {connections: 0}"):                                          "3: .*leave the key out",

	"sandbox: {image: $UNSET}":                                         `1: sandbox.image: \$UNSET is not set`,
	"sandbox: {image: 'https://a.test/b'}":                             "1: .*image reference",
	"sandbox: {seccomp: $HOME/p.json}":                                 "1: .*whole value",
	"sandbox: {seccomp: ~you/p.json}":                                  "1: .*full path",
	"sandbox: {environment: [KEY=hunter2]}":                            "1: .*key: value",
	"sandbox: {environment: {KEY=hunter2}}":                            "1: .*name",
	"sandbox: {environment: {KEY: $hunter2!}}":                         `1: .*write \$\$`,
	"sandbox: {resources: {memory: 4096}}":                             "1: .*with its unit",
	"sandbox: {resources: {memory: 1e30g}}":                            "1: .*with its unit",
	"sandbox: {resources: {cpus: NaN}}":                                "1: .*number from",
	"sandbox: {resources: {pids: -1}}":                                 "1: .*number from",
	"sandbox: {mounts: ['./a:/a']}":                                    "1: .*write a mount like",
	"sandbox: {mounts: {container_path: /a}}":                          "1: .*host_path or volume",
	"sandbox: {mounts: {host_path: a, volume: b, container_path: /a}}": "1: .*not both",
	"sandbox: {mounts: {host_path: a}}":                                "1: .*needs a container_path",
	"sandbox: {mounts: {host_path: a, container_path: /a/..}}":         "1: .*not /",
	"sandbox: {mounts: [&m {volume: a, container_path: /a}, *m]}":      "1: .*same container_path",
	"launcher: {listen: ':7600'}":                                      "1: .*HOST:PORT",
	"launcher: {public_url: 'https://me:hunter2@ui.test'}":             "1: .*no path or credentials",
	"launcher: {notify_url: hooks.test/hunter2}":                       "1: .*http or https",
	"launcher: {log_retention: 3600}":                                  "1: .*with its unit",
}

func TestMistakesNameTheirLineAndCause(t *testing.T) {
	for text, want := range mistakes {
		t.Run(want, func(t *testing.T) {
			_, err := decodeText(text)
			wantError(t, err, "^c.yaml:"+want)
		})
	}
}

func TestOversizedFilesAreRefused(t *testing.T) {
	_, err := Load(writeFile(t, t.TempDir(), "c.yaml", strings.Repeat("#", maxFileSize+1)), testEnv)
	wantError(t, err, "larger than 8MiB")

	bomb := "a0: &a0 [x, x]\n"
	for i := range 100 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	_, err = decodeText(bomb)
	wantError(t, err, "aliases")
}

func FuzzLoad(f *testing.F) {
	f.Add(fullText())
	for _, text := range savedVariants() {
		f.Add(text)
	}
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ReplaceAll(text, "\x00", ""), "upstream_ca") {
			return // it would read a file of the fuzzer's choosing
		}
		c, err := decodeText(text)
		if err != nil {
			wantLocation(t, err)
		} else if err := c.Sandbox.Validate(); err != nil {
			t.Fatalf("loaded, but is not valid: %v", err)
		}
	})
}

func wantLocation(t *testing.T, err error) {
	t.Helper()
	var line int
	if _, scanErr := fmt.Sscanf(err.Error(), "c.yaml:%d:", &line); scanErr != nil || line < 1 {
		t.Fatalf("the error has no file and line: %v", err)
	}
}
