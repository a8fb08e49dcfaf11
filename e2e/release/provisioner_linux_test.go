package release

import (
	"testing"

	"sallyport/e2e/lab"
)

func TestProvisioner(t *testing.T) {
	t.Parallel()
	const key = "a-provisioner-key-for-tests"
	u := newUser(t)
	dir := u.home.Mkdir(t, "deer-flow")
	u.serve(lab.Set("sandbox.provisioner_api_key", key), lab.Set("launcher.deerflow_dir", dir))
	c := u.client.with("X-API-Key", key)

	// It ignores unknown fields, so each must be seen to have its effect.
	made := c.json(200, "POST /api/sandboxes", `{"sandbox_id": "full", "thread_id": "thread", "user_id": "user", "skills_container_path": "/skills",
		"max_shell_sessions": 3, "max_bash_sessions": 4,
		"extra_mounts": [{"host_path": "`+dir+`/acp", "container_path": "/mnt/acp-workspace", "read_only": true}]}`)
	u.facts.AddValues("effect of max_shell_sessions", field[float64](t, made, "max_shell_sessions"))
	u.facts.AddValues("effect of max_bash_sessions", field[float64](t, made, "max_bash_sessions"))
	u.facts.AddValues("effect of thread_id and user_id", field[any](t, c.quiet().json(200, "GET /v1/sandboxes/{full}", ""), "labels"))
	u.sh("full", "set -ex; test -d /skills/public; test -w /mnt/user-data; test -d /mnt/acp-workspace; test ! -w /mnt/acp-workspace").OK()

	c.all("", []call{
		{200, "GET /health", ""},
		{200, "GET /api/capabilities", ""},
		{200, "POST /api/sandboxes", `{"sandbox_id": "plain"}`},
		{422, "POST /api/sandboxes", `{}`},
		{200, "GET /api/sandboxes", ""},
		{200, "GET /api/sandboxes/{plain}", ""},
		{200, "DELETE /api/sandboxes/{plain}", ""},
		{404, "GET /api/sandboxes/{plain}", ""},
	})
	u.client.text(409, "POST /api/sandboxes", `{"sandbox_id": "full"}`)
	c.with("X-API-Key", "wrong").text(401, "GET /api/sandboxes", "")
	pin(t, "provisioner.txt", u.facts)
}
