package release

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// userConfig is the file of the user's own sandboxes. It names nothing that differs between machines.
// Any name under .test leads to the lab's main origin.
func userConfig(relayPort int) string {
	return fmt.Sprintf(`sandbox:
  runtime: process
  port: %d
  mounts: [{host_path: /usr/share, container_path: /data, read_only: true}]
  environment: {FROM_FILE: one}
  secrets: [{env: API_KEY, value: a-secret-for-tests, hosts: [api.test], exclusive: true}]
  resources: {pids: 200, shm: 32m}
  extra_paths: [/var/tmp]
  exposed_ports: [8000]
  network:
    allow_domains: [allowed.test, "allowed.test:9", "*.wild.test", api.test, revoked.test]
    deny_domains: [denied.test]
    requests: [{host: api.test, methods: [GET], paths: ["/v1/**"]}]
    presets: [openai]
    allow_private: [%s]
    allow_addresses: ["%[3]s:7000"]
    host_ports: [11434]
    approval_timeout: 120
    temporary_grant_ttl: 3000
    dns_servers: [%[3]s]
`, relayPort, servers.Subnet, servers.Main)
}

// untilTold is a sandbox's command. It exits with 3 when told to.
const untilTold = `mkfifo /tmp/end; read -r _ </tmp/end; rm /tmp/end; exit 3`

// A history is a user's day with a sandbox named box, which leaves every kind of
// event, grant and record. It adds the facts of all that it sees.
type history struct {
	*user
	events *socket
}

// startHistory starts box. It and its relay take ports from firstPort up.
func (u *user) startHistory(firstPort int) history {
	u.t.Helper()
	token := strings.TrimPrefix(u.admin.header.Get("Authorization"), "Bearer ")
	h := history{u, u.admin.with("Authorization", "").dial("GET /v1/events", "sallyport.v1", "bearer."+token)}
	h.events.await(`{"type": "ready"}`)
	u.home.WriteFile(u.t, "user.yaml", userConfig(firstPort+1))
	u.startOwn("box", "--allow", "flag.test", "-e", "FROM_FLAG=two", "-w", "/var/tmp", "-p", fmt.Sprint(firstPort, ":8000"))
	h.events.await(`{"type": "sandbox", "id": "box", "state": "running"}`)
	return h
}

// startOwn starts a sandbox from userConfig.
func (u *user) startOwn(id string, flags ...string) {
	u.t.Helper()
	u.ok("run -d -c "+here+"user.yaml --name "+id, append(flags, "--", "sh", "-c", untilTold)...)
}

// end makes the command of a sandbox from startOwn exit.
func (h history) end(id string) {
	h.t.Helper()
	h.sh(id, "until [ -p /tmp/end ]; do sleep 0.01; done; echo >/tmp/end") // the sandbox may end before it does
	h.events.await(`{"type": "sandbox", "id": "` + id + `", "state": "stopped"}`)
}

// ask makes box request a URL, and returns the id of its prompt while it is held.
func (h history) ask(host, path string) (prompt string, held *lab.Process) {
	h.t.Helper()
	held = h.start("exec", "box", "--", "curl", "-sSfk", "https://"+host+path)
	return field[string](h.t, h.events.await(`{"type": "prompt", "host": "`+host+`", "waiting": 1}`), "id"), held
}

// answer raises prompts, and answers them by each of the three ways. It calls look while one waits.
func (h history) answer(look func()) {
	h.t.Helper()
	id, held := h.ask("a1lowed.test", ":8443/") // which earns warnings
	look()
	h.events.send(`{"type": "answer", "id": "` + id + `", "allow": true, "scope": "once"}`)
	h.events.await(`{"type": "result", "id": "` + id + `"}`)
	h.events.await(`{"type": "prompt_closed", "outcome": "allowed"}`)
	held.Wait()
	h.events.send(`{"type": "answer", "id": "` + id + `", "allow": false}`)
	h.events.await(`{"type": "result", "id": "` + id + `"}`) // an error, since it is closed

	id, held = h.ask("www.socket.test", "/")
	h.events.send(`{"type": "answer", "id": "` + id + `", "allow": true, "scope": "sandbox", "rule": "*.socket.test"}`)
	h.events.await(`{"type": "grants", "grants": [{"rule": "*.socket.test"}]}`)
	held.Wait()

	id, held = h.ask("www.route.test", "/")
	h.admin.text(204, "POST /v1/prompts/{"+id+"}/answer", `{"allow": true, "scope": "temporary", "rule": "*.route.test"}`)
	held.Wait()

	id, held = h.ask("api.test", "/other") // outside its request rule
	look()
	h.admin.text(204, "POST /v1/prompts/{"+id+"}/answer", `{"allow": false}`)
	h.events.await(`{"type": "prompt_closed", "outcome": "denied"}`)
	held.Wait().WantFailure()

	id, held = h.ask("never.test", "/")
	h.ok("deny --for always", id)
	held.Wait().WantFailure()

	id, held = h.ask("yes.test", "/")
	h.ok("approve", id)
	held.Wait()
}

// changePolicy grants and revokes, by command and by route.
func (h history) changePolicy() {
	h.t.Helper()
	h.ok("allow --for always box always.test")
	h.ok("revoke box revoked.test")
	h.admin.all("/v1/sandboxes/{box}/", []call{
		{200, "POST allow", `{"rule": "granted.test:22"}`},
		{200, "POST allow", `{"rule": "gone.test", "scope": "temporary"}`},
		{200, "POST revoke", `{"rule": "gone.test"}`},
		{200, "PUT mode", `{"mode": "isolated"}`},
	})
	h.sh("box", "curl -sSf http://allowed.test/").WantFailure()
	h.ok("mode box allowlist")
	h.events.await(`{"type": "grants", "grants": [{"rule": "always.test"}]}`)
}

// sendTraffic leaves records of each kind that the proxy makes. It calls look while two downloads run.
func (h history) sendTraffic(look func()) {
	h.t.Helper()
	h.ok("allow box slow.test")
	downloads := h.start("exec", "box", "--", "sh", "-c", "curl -sk https://slow.test/endless >/dev/null & curl -s http://slow.test/endless >/dev/null; wait")
	h.events.await(`{"type": "connections", "connections": [{"kind": "connection", "port": 443}, {"kind": "request", "port": 80}]}`)
	look()
	h.ok("revoke box slow.test")
	downloads.Wait()

	h.sh("box", `exec >/dev/null 2>&1
		curl -H "Authorization: $API_KEY" http://allowed.test/bytes/5000
		curl -k https://www.wild.test/
		curl http://allowed.test:9/
		curl -k https://never.test/
		curl http://denied.test/
		echo >/dev/udp/`+servers.Main.String()+`/7000`)
	for _, fields := range []string{
		`"kind": "connection", "host": "slow.test"`, `"kind": "request", "host": "slow.test"`, `"kind": "connection", "host": "www.wild.test"`,
		`"kind": "connection", "port": 9`, `"kind": "lookup", "host": "denied.test"`, `"kind": "packets"`,
	} {
		h.awaitRecord(fields)
	}
}

// awaitRecord waits until the log has a record with these fields.
func (u *user) awaitRecord(fields string) {
	u.t.Helper()
	want := decode(u.t, `{"records": [{`+fields+`}]}`)
	lab.Eventually(u.t, "a record with "+fields, func() bool { return holds(u.admin.quiet().json(200, "GET /v1/log?limit=1000", ""), want) })
}

// loseRecords leaves a gap in the log, by letting the daemon write to no file for a moment.
func (h history) loseRecords() {
	h.t.Helper()
	pid := h.daemonPID()
	var old unix.Rlimit
	lab.Check(h.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &old))
	lab.Check(h.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: old.Max}, nil))
	h.sh("box", "curl -s http://allowed.test/").OK()
	lab.Eventually(h.t, "sallyport_records_lost_total to grow", func() bool {
		metrics := h.admin.quiet().text(200, "GET /metrics", "")
		return strings.Contains(metrics, "\nsallyport_records_lost_total ") && !strings.Contains(metrics, "\nsallyport_records_lost_total 0\n")
	})
	lab.Check(h.t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &old, nil))
	h.sh("box", "curl -s http://allowed.test/").OK()
	h.awaitRecord(`"kind": "gap"`)
}

func (u *user) daemonPID() int {
	u.t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(u.home.Dir, "launcher.sock")})
	lab.Check(u.t, err)
	defer conn.Close()
	file, err := conn.File()
	lab.Check(u.t, err)
	defer file.Close()
	peer, err := unix.GetsockoptUcred(int(file.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	lab.Check(u.t, err)
	return int(peer.Pid)
}
