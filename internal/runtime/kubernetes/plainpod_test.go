package kubernetes

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/runtime/kubernetes/podspec"
)

func TestNarrowedTemplatesKeepTheUsersNodes(t *testing.T) {
	const term = `{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}`
	for template, terms := range map[string]int{
		"":                                     1,
		`{"spec": null}`:                       1,
		`{"metadata": {"labels": {"a": "b"}}}`: 1,
		`{"spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [` + term + "," + term + `]}}}}}`: 2,
	} {
		narrowed := OnNode(OffNode(template, "one"), "two")
		var got corev1.PodTemplateSpec
		if err := podspec.CheckTemplate(narrowed); err != nil || json.Unmarshal([]byte(narrowed), &got) != nil {
			t.Fatalf("%s: %v", narrowed, err)
		}
		all := got.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		for _, term := range all {
			if len(all) != terms || len(term.MatchFields) != 2 || len(term.MatchExpressions) != terms-1 {
				t.Errorf("%s became %s", template, narrowed)
			}
		}
	}
}
