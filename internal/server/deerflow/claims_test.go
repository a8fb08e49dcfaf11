package deerflow

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/config"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/spec"
)

var onClaim = Layout{ThreadData: true, Claims: config.DeerFlowClaims{Data: "home", DataSubPath: "deer-flow"}}

// mountsFor returns what a request gets on a cluster.
func mountsFor(l Layout, body string, configured ...config.Mount) ([]config.Mount, error) {
	wanted := spec.Spec{Config: config.Default().Sandbox, ConfigPath: "/c.yaml"}
	wanted.Config.Runtime, wanted.Config.Mounts = catalog.Kubernetes, configured
	var r request
	if err := r.decode(strings.NewReader(body)); err != nil {
		return nil, err
	}
	err := r.shape(&wanted, l)
	return wanted.Config.Mounts, err
}

func asking(extraMounts ...string) string {
	return `{"sandbox_id": "s", "user_id": "u", "thread_id": "t", "extra_mounts": [` + strings.Join(extraMounts, ",") + `]}`
}

func extra(rel, target string, readOnly bool) string {
	return fmt.Sprintf(`{"host_path": %q, "container_path": %q, "read_only": %t}`, "/app/backend/.deer-flow/"+rel, target, readOnly)
}

func TestClaimsAreLaidOutAsDeerFlowsProvisionerDoes(t *testing.T) {
	const lark = "/mnt/integrations/lark-cli"
	for name, c := range map[string]struct {
		layout     Layout
		body, want string
		configured []config.Mount
	}{
		"no claims": {layout: Layout{Dir: "/srv", ThreadData: true}, body: asking()},
		"all that DeerFlow sends, asking to write everywhere": {layout: onClaim, body: asking(
			extra("users/u/threads/t/acp-workspace", "/mnt/acp-workspace", false), extra("users/u/skills_view/custom", "/mnt/skills/custom", false),
			extra("users/u/integrations/lark-cli/config", lark+"/config", false), extra("users/u/integrations/lark-cli/config/locks", lark+"/config/locks", false),
			extra("users/u/integrations/lark-cli/data", lark+"/data/", false), extra("integrations/lark-cli/sandbox-cli", lark+"/runtime", false),
		), want: `
			/mnt/acp-workspace=home:deer-flow/users/u/threads/t/acp-workspace:ro
			/mnt/integrations/lark-cli/config/locks=home:deer-flow/users/u/integrations/lark-cli/config/locks:rw
			/mnt/integrations/lark-cli/config=home:deer-flow/users/u/integrations/lark-cli/config:ro
			/mnt/integrations/lark-cli/data=home:deer-flow/users/u/integrations/lark-cli/data:rw
			/mnt/integrations/lark-cli/runtime=home:deer-flow/integrations/lark-cli/sandbox-cli:ro
			/mnt/skills/custom=home:deer-flow/users/u/skills_view/custom:ro
			/mnt/skills/integrations=home:deer-flow/users/u/skills_view/integrations:ro
			/mnt/skills/legacy=home:deer-flow/users/u/skills_view/legacy:ro
			/mnt/skills/public=home:deer-flow/skills_view/public:ro
			/mnt/user-data=home:deer-flow/users/u/threads/t/user-data:rw`},
		"a claim for skills, and no thread data": {
			layout: Layout{Claims: config.DeerFlowClaims{Data: "home", Skills: "skills", SkillsSubPath: "of/{user_id}/{thread_id}"}},
			body:   asking(extra("users/u/integrations/lark-cli/data", lark+"/data", true)),
			want:   `/mnt/integrations/lark-cli/data=home:users/u/integrations/lark-cli/data:ro /mnt/skills=skills:of/u/t:ro`,
		},
		"the config's own skills": {
			layout: onClaim, body: asking(), configured: []config.Mount{{Volume: "own", ContainerPath: "/mnt/skills"}},
			want: `/mnt/skills=own::rw /mnt/user-data=home:deer-flow/users/u/threads/t/user-data:rw`,
		},
	} {
		mounts, err := mountsFor(c.layout, c.body, c.configured...)
		var got []string
		for _, m := range mounts {
			got = append(got, fmt.Sprintf("%s=%s%s:%s:%s", m.ContainerPath, m.HostPath, m.Volume, m.SubPath, map[bool]string{true: "ro", false: "rw"}[m.ReadOnly]))
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: got %v, %v", name, strings.Join(got, "\n"), err)
		}
	}
}

func TestRequestsForOtherFoldersAreRefused(t *testing.T) {
	const acp, own = "/mnt/acp-workspace", "users/u/threads/t/acp-workspace"
	for body, want := range map[string]string{
		asking(extra("users/v/threads/t/acp-workspace", acp, true)):  "may have only " + own,
		asking(extra("users/u/threads/t2/acp-workspace", acp, true)): "may have only",
		asking(extra(own+"/../../../../v", acp, true)):               "may have only",
		asking(extra("users/u/threads/t/user-data/link", acp, true)): "may have only",
		asking(extra("", acp, true)):                                 "may have only",
		asking(extra(own, "/etc", true)):                             "not a path that extra_mounts may target",
		asking(extra(own, acp, true), extra(own, acp, true)):         "two mounts",
		`{"sandbox_id": "s", "user_id": ".."}`:                       "user_id",
		`{"sandbox_id": "s", "thread_id": "t/../../../v/threads/t"}`: "thread_id",
	} {
		if _, err := mountsFor(onClaim, body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
	if _, err := mountsFor(Layout{}, asking(extra(own, acp, true))); err == nil || !strings.Contains(err.Error(), "launcher.deerflow_claims.data") {
		t.Errorf("with no claim: got %v", err)
	}
	if _, err := mountsFor(onClaim, asking(extra(own, acp, true)), config.Mount{Volume: "own", ContainerPath: "/mnt"}); err == nil {
		t.Error("a request covered a part of the config's mount")
	}
}

func FuzzSubPathsStayTheUsersOwn(f *testing.F) {
	f.Add("u", "t", "/x/users/u/threads/t/acp-workspace", "/mnt/acp-workspace", "/mnt/skills")
	f.Add("u", "t", "/users/v/../../users/u/skills_view/custom", "/s/../s/custom", "/s")
	f.Add("u", "t", "/users/u/threads/t/user-data/users/u/integrations/lark-cli/data", "/mnt/integrations/lark-cli/data", "")
	f.Add("../v", "", "/skills_view/public", "/mnt/skills/public", "")
	f.Fuzz(func(t *testing.T, user, thread, source, target, skills string) {
		body, _ := json.Marshal(map[string]any{"sandbox_id": "s", "user_id": "u" + user, "thread_id": "t" + thread, "skills_container_path": skills,
			"extra_mounts": []any{map[string]string{"host_path": source, "container_path": target, "volume": "other", "sub_path": source}}})
		mounts, err := mountsFor(onClaim, string(body))
		if err != nil {
			return
		}
		for _, m := range mounts {
			shared := m.ReadOnly && (m.SubPath == "deer-flow/skills_view/public" || m.SubPath == "deer-flow/integrations/lark-cli/sandbox-cli")
			if m.Volume != "home" || path.Clean(m.SubPath) != m.SubPath || !shared && !strings.HasPrefix(m.SubPath, "deer-flow/users/u"+user+"/") {
				t.Errorf("got %+v", m)
			}
			if slices.ContainsFunc(mounts, func(outer config.Mount) bool {
				return !outer.ReadOnly && strings.HasPrefix(m.SubPath, outer.SubPath+"/")
			}) {
				t.Errorf("the sandbox could put a link on the way to %s", m.SubPath)
			}
		}
	})
}
