package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"sallyport/internal/allowlist"
	"sallyport/internal/proxyconf"
	"sallyport/internal/runtime"
)

// password is the value that no message may repeat.
const password = "hunter2"

func testEnv(name string) (string, bool) {
	value, ok := map[string]string{"HOME": "/home/me", "SECRET": password, "MODEL": "small", "BLANK": ""}[name]
	return value, ok
}

// must unwraps the result of a step that the test knows to succeed.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// decodeText loads text as /etc/box/c.yaml.
func decodeText(text string) (*Config, error) {
	c := Default()
	d := &decoder{file: "c.yaml", paths: paths{"/etc/box", testEnv}}
	return c, d.decode([]byte(text), c)
}

func mustDecode(t *testing.T, text string) *Config {
	t.Helper()
	c, err := decodeText(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func fullText() string { return string(must(os.ReadFile("testdata/full.yaml"))) }

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func wantError(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) || strings.Contains(err.Error(), password) {
		t.Errorf("error = %v, want one that matches %q and holds no secret", err, pattern)
	}
}

func rules(texts ...string) (out []allowlist.Rule) {
	for _, s := range texts {
		out = append(out, must(allowlist.ParseRule(s)))
	}
	return out
}

func TestEveryKey(t *testing.T) {
	wantEqual(t, mustDecode(t, fullText()), &Config{
		Sandbox: Sandbox{
			Image:           "registry.test:5000/team/image:1.0",
			Isolation:       IsolationGVisor,
			Docker:          true,
			Setup:           []string{"apt-get update", "$HOME/install", "apt-get update"},
			Sudo:            true,
			Restart:         RestartAlways,
			Hide:            []string{"**/*.pem"},
			Profile:         ProfileAIO,
			RelayPort:       7000,
			ContainerPrefix: "box",
			Mounts: []Mount{
				{HostPath: "/home/me/src", ContainerPath: "/workspace", WritableGit: true, Hide: []string{".env", "keys"}},
				{HostPath: "/etc/data", ContainerPath: "/data", ReadOnly: true},
				{Volume: "cache", ContainerPath: "/cache"},
			},
			Environment: map[string]string{
				"TOKEN": password, "BRACED": password, "PRICE": "$5", "PATH": "/bin:$PATH", "VERSION": "1.10", "EMPTY": "",
			},
			Resources: Resources{Memory: 1536 << 20, CPUs: 0.5, Pids: 64, Shm: 64 << 20},
			Tools:     Tools{CommandTimeout: 10 * time.Minute, OutputChars: 20_000, ReadChars: 50_000, ListingChars: 20_000},
			Seccomp:   "/etc/box/profile.json",
			Kubernetes: runtime.Pod{
				Template:  `{"metadata":{"labels":{"team":"red"}},"spec":{"tolerations":[{"key":"spot","tolerationSeconds":3000000}]}}`,
				Workspace: runtime.PodWorkspace{Size: 10 << 30, StorageClass: "fast"},
				HostUsers: runtime.HostUsersFalse,
				Images: []runtime.ImageSettings{
					{Name: "app:1", Entrypoint: []string{"sh", "-c"}, Command: []string{"echo", "", "echo"}, User: "app:app", WorkingDir: "/app"},
				},
			},
			Network: Network{
				Origins:           Origins{File: 2},
				TemporaryGrantTTL: 10 * time.Minute,
				Uplink:            "lab",
				ProxyImage:        "sidecar:1",
				Settings: proxyconf.Settings{
					Spec: allowlist.Spec{
						Mode: allowlist.Open, HostedTools: allowlist.HostedAsk,
						Allow:          rules("allowed.test", "*.allowed.test:22"),
						Deny:           rules("denied.test"),
						Quiet:          rules("*.quiet.test"),
						AllowPrivate:   []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")},
						AllowAddresses: []allowlist.AddressRule{{Range: netip.MustParsePrefix("10.1.0.5/32"), Port: 5432}},
						HostPorts:      []uint16{11434},
					},
					ApprovalTimeout:     90 * time.Second,
					DNSServers:          []netip.AddrPort{netip.MustParseAddrPort("10.1.0.2:53"), netip.MustParseAddrPort("[fd00::2]:5353")},
					UpstreamProxy:       "http://me:hunter2@proxy.test:3128",
					UpstreamProxyExcept: rules("*.corp.test"),
					Limits:              proxyconf.Limits{Connections: 10, ConnectionRate: 20, DNSRate: 30},
					Uploads: proxyconf.UploadLimits{Total: 100 << 20, Hosts: []proxyconf.HostLimit{
						{Host: rules("*.corp.test")[0], Limit: 64 << 10}, {Host: rules("model.test:443")[0], Limit: proxyconf.NoLimit},
					}},
				},
			},
		},
		Launcher: Launcher{
			Listen: "localhost:0", PublicURL: "https://ui.test", NotifyURL: "https://hooks.test/hunter2",
			HostNames: []string{"launcher", "launcher.svc.test"}, TokenFile: "/etc/box/admin/token", MetricsListen: "127.0.0.1:9600",
			LogRetention: 36 * time.Hour, LogMaxSize: 1 << 30,
			Templates: []Template{{"build", map[string]any{"image": "builder:1", "ttl": 7200.0, "network": map[string]any{"allow_domains": []any{"build.test"}}}}},
			Clients: []Client{
				{Name: "deerflow", Key: "hunter2-for-the-gateway"},
				{Name: "ci", Key: "hunter2-for-the-builds", MountRoots: []string{"/srv/ci"}, Templates: []string{"build"}},
				{Name: "later", Unset: "UNSET"},
			},
			ClientsListen: "127.0.0.1:8002", AdvertiseURL: "http://host.docker.internal:8002", DeerFlowDir: "/etc/box/deer",
			ThreadDataMounts: new(false),
			DeerFlowClaims:   DeerFlowClaims{Data: "deer-home", Skills: "deer-skills", SkillsSubPath: "users/{user_id}"},
			Kubernetes:       Kubernetes{Kubeconfig: "/etc/box/kube.yaml", Context: "me@lab", Namespace: "sandboxes", PolicyLease: 2 * time.Minute},
			Capacity:         Capacity{3, OverflowBurst, 5 * time.Second, 2, 0, 1500 * time.Millisecond, 1},
			Ownership:        Ownership{OwnershipRedis, "redis://:hunter2@redis.test/1", "a:b", time.Second / 4, 2.5},
		},
	})
}

func TestEmptyFilesGiveTheDefaults(t *testing.T) {
	for _, text := range []string{
		"", "# nothing\n", "---\n", "sandbox:\nlauncher:\n", "sandbox: {network: {mode: , allow_domains: [], presets: []}, secrets: , runtime: ''}",
	} {
		wantEqual(t, mustDecode(t, text), Default())
	}
}

func TestMissingFiles(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "config.yaml")
	want := Default()
	want.Path = path
	wantEqual(t, must(LoadDefault(path, testEnv)), want)
	_, err := Load(path, testEnv)
	wantError(t, err, "config.yaml: cannot read the file: no such file")
	_, err = LoadDefault(dir, testEnv)
	wantError(t, err, "is a directory")

	if err := os.Symlink("gone.yaml", path); err != nil {
		t.Fatal(err)
	}
	_, err = LoadDefault(path, testEnv)
	wantError(t, err, "no such file")
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "c.yaml", "sandbox: {seccomp: p.json}")
	t.Chdir(filepath.Dir(dir))
	c := must(Load(filepath.Join(filepath.Base(dir), "c.yaml"), testEnv))
	wantEqual(t, c.Path, filepath.Join(dir, "c.yaml"))
	wantEqual(t, c.Sandbox.Seccomp, filepath.Join(dir, "p.json"))
}

func TestLoadLauncherSkipsTheSandbox(t *testing.T) {
	dir := t.TempDir()
	l, _, err := LoadLauncher(writeFile(t, dir, "c.yaml", "sandbox: {image: $UNSET, typo: 1, replicas: 2}\nmode: open\nlauncher: {listen: '[::1]:1'}"), false, testEnv)
	if err != nil || l.Listen != "[::1]:1" || l.Capacity.Replicas != 2 {
		t.Errorf("got %+v, %v", l, err)
	}
	for _, text := range []string{"launcher: {lisen: x}", "launchr: {}", "listen: x"} {
		_, _, err = LoadLauncher(writeFile(t, dir, "c.yaml", text), true, testEnv)
		wantError(t, err, "c.yaml:1: .*launcher")
	}
}

func TestLoadNetworkChecksOnlyKeysElsewhere(t *testing.T) {
	dir := t.TempDir()
	n, _, err := LoadNetwork(writeFile(t, dir, "c.yaml", `
launcher: {listen: $UNSET}
sandbox:
  image: $UNSET
  environment: {A: $UNSET}
  mounts: [{host_path: $UNSET, container_path: /a}]
  network: {allow_domains: allowed.test, limits: {dns_rate: 5}}`), false, testEnv)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, n.Allow, rules("allowed.test"))
	wantEqual(t, n.Limits.DNSRate, 5)
	for text, want := range map[string]string{
		"sandbox: {deny_domains: [a.test]}":         "belongs under sandbox.network",
		"sandbox: {resources: {network: {}}}":       "belongs under sandbox$",
		"sandbox: {image: {network: {}}}":           "check the indentation",
		"sandbox: {environment: {network: {a: b}}}": "check the indentation",
		"sandbox: {secrets: [{env: A}]}":            "the proxy alone",
		"sandbox: {network: {mode: $UNSET}}":        "is not set",
		"network: {mode: isolated}":                 "top level",
	} {
		_, _, err = LoadNetwork(writeFile(t, dir, "c.yaml", text), true, testEnv)
		wantError(t, err, want)
	}
}

func TestUpstreamCAKeepsOnlyCertificates(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))

	dir := t.TempDir()
	path := writeFile(t, dir, "c.yaml", "sandbox: {network: {upstream_ca: ca.pem}}")
	_, err := Load(path, testEnv)
	wantError(t, err, "c.yaml:1: sandbox.network.upstream_ca: cannot read the file")
	writeFile(t, dir, "ca.pem", keyPEM)
	_, err = Load(path, testEnv)
	wantError(t, err, "no valid certificate")

	ca := writeFile(t, dir, "ca.pem", keyPEM+certPEM)
	s := must(Load(path, testEnv)).Sandbox
	n := s.Network
	wantEqual(t, n.UpstreamCA, certPEM)
	wantEqual(t, n.UpstreamCAPath, ca)
	wantEqual(t, s.Validate(), nil)
}

func TestDeerFlowFileLoadsWithOneNote(t *testing.T) {
	c := mustDecode(t, `
models: [{name: m, api_key: $UNSET}]
memory: {enabled: true}
sandbox:
  use: deerflow.community.aio_sandbox:AioSandboxProvider
  api_key: $UNSET
  ownership: {type: redis}
  network:
    proxy_image: ghcr.io/bytedance/deer-flow-sandbox-network-proxy:latest`)
	wantEqual(t, c.Notes, []string{"c.yaml:5: these DeerFlow settings have no effect here: use, api_key, proxy_image"})
	wantEqual(t, c.Sandbox, Default().Sandbox)
}

func TestNotes(t *testing.T) {
	for text, want := range map[string]string{
		"services: {}": "no sandbox or launcher block",
		`sandbox: {network: {allow_domains: ["*.co.uk", "*.CO.uk"]}}`:         "public suffix",
		`sandbox: {network: {allow_domains: "*.github.io:22"}}`:               "public suffix",
		`sandbox: {network: {allow_domains: "*.compute.amazonaws.com"}}`:      "public suffix",
		`sandbox: {network: {allow_domains: host.docker.internal}}`:           "host_ports",
		`sandbox: {network: {allow_domains: "*.app.localhost"}}`:              "the sandbox itself",
		`sandbox: {network: {allow_domains: ["*.me.github.io", "*.a.test"]}}`: "",
		`sandbox: {network: {deny_domains: "*.co.uk"}}`:                       "",
	} {
		notes := mustDecode(t, text).Notes
		if len(notes) != min(len(want), 1) || !strings.Contains(strings.Join(notes, ""), want) {
			t.Errorf("%s: notes = %q, want %q", text, notes, want)
		}
	}
}

func TestRedactedLoadsBack(t *testing.T) {
	want := mustDecode(t, fullText())
	shown := want.Redacted()
	for name := range want.Sandbox.Environment {
		want.Sandbox.Environment[name] = mask
	}
	want.Sandbox.Network.UpstreamProxy = "http://xxxxx@proxy.test:3128"
	want.Launcher.NotifyURL = "https://hooks.test/xxxxx"
	want.Launcher.Ownership.RedisURL = "redis://xxxxx"
	for i, c := range want.Launcher.Clients {
		want.Launcher.Clients[i].Key, want.Launcher.Clients[i].Unset = "key-of-"+c.Name+"-xxxxxxxxxx", ""
	}
	for _, marshal := range []func(any) ([]byte, error){yaml.Marshal, json.Marshal} {
		wantEqual(t, mustDecode(t, string(must(marshal(shown)))), want)
	}
}

func manyRules(n int) string {
	var b strings.Builder
	b.WriteString("sandbox:\n  network:\n    allow_domains:\n")
	for i := range n {
		fmt.Fprintf(&b, "      - \"*.host%d.example.org\"\n", i)
	}
	return b.String()
}

func TestManyRules(t *testing.T) {
	c := must(Load(writeFile(t, t.TempDir(), "c.yaml", manyRules(100_000)), testEnv))
	wantEqual(t, len(c.Sandbox.Network.Allow), 100_000)
}

func BenchmarkLoad100000Rules(b *testing.B) {
	text := manyRules(100_000)
	for b.Loop() {
		must(decodeText(text))
	}
}
