package podspec

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/runtime"
)

// admit does to a pod what a cluster's defaults and ordinary policies do.
func admit(sent *corev1.Pod) *corev1.Pod {
	got := sent.DeepCopy()
	s, sandbox := &got.Spec, &got.Spec.Containers[0]
	got.Labels["topology.kubernetes.io/zone"], got.Annotations["kubernetes.io/limit-ranger"] = "a", "set"
	s.DNSPolicy, s.SchedulerName, s.ServiceAccountName, s.DeprecatedServiceAccount, s.Priority = corev1.DNSClusterFirst, "default-scheduler", "default", "default", new(int32(0))
	s.Tolerations, s.ImagePullSecrets = []corev1.Toleration{{Key: "node.kubernetes.io/not-ready"}}, []corev1.LocalObjectReference{{Name: "mirror"}}
	sandbox.Image, sandbox.ImagePullPolicy, sandbox.TerminationMessagePath = "mirror.test/app:1", corev1.PullAlways, "/dev/termination-log"
	sandbox.Env = append(sandbox.Env, corev1.EnvVar{Name: "REGION", Value: "north"})
	sandbox.Resources.Limits[corev1.ResourceEphemeralStorage], sandbox.SecurityContext.Privileged = byteCount(1<<30), new(false)
	return got
}

func TestWhatAdmissionMayChange(t *testing.T) {
	sent := build(t, plainPlan())
	if err := CheckAdmitted(sent, admit(sent)); err != nil {
		t.Fatal(err)
	}
	type spec = corev1.PodSpec
	for want, edit := range map[string]func(*spec){
		"spec.containers[mesh] added":         func(s *spec) { s.Containers = append(s.Containers, corev1.Container{Name: "mesh"}) },
		"spec.initContainers[mesh] added":     func(s *spec) { s.InitContainers = append(s.InitContainers, corev1.Container{Name: "mesh"}) },
		"spec.initContainers[keeper] removed": func(s *spec) { s.InitContainers = nil },
		"spec.ephemeralContainers":            func(s *spec) { s.EphemeralContainers = make([]corev1.EphemeralContainer, 1) },
		"spec.volumes[token] added":           func(s *spec) { s.Volumes = append(s.Volumes, corev1.Volume{Name: "token"}) },
		"[sallyport-agent].hostPath":          func(s *spec) { s.Volumes[0].HostPath = &corev1.HostPathVolumeSource{Path: "/"} },
		"spec.hostNetwork":                    func(s *spec) { s.HostNetwork = true },
		"spec.shareProcessNamespace":          func(s *spec) { s.ShareProcessNamespace = new(true) },
		"spec.automountServiceAccountToken":   func(s *spec) { s.AutomountServiceAccountToken = nil },
		"spec.runtimeClassName":               func(s *spec) { s.RuntimeClassName = new("kata") },
		"spec.restartPolicy":                  func(s *spec) { s.RestartPolicy = corev1.RestartPolicyAlways },
		"spec.securityContext.seccompProfile": func(s *spec) { s.SecurityContext = nil },
		"[keeper].lifecycle":                  func(s *spec) { s.InitContainers[0].Lifecycle = nil },
		"[sandbox].command":                   func(s *spec) { s.Containers[0].Command = []string{"/wrapper"} },
		"[sandbox].volumeMounts":              func(s *spec) { s.Containers[0].VolumeMounts[0].Name = "sallyport-keeper" },
		"[sandbox].livenessProbe":             func(s *spec) { s.Containers[0].LivenessProbe = &corev1.Probe{} },
		"[sandbox].envFrom":                   func(s *spec) { s.Containers[0].EnvFrom = make([]corev1.EnvFromSource, 1) },
		"[sandbox].resources[intel.com/vf]":   func(s *spec) { s.Containers[0].Resources.Limits["intel.com/vf"] = byteCount(1) },
		"securityContext.privileged":          func(s *spec) { s.Containers[0].SecurityContext.Privileged = new(true) },
		"securityContext.capabilities":        func(s *spec) { s.Containers[0].SecurityContext.Capabilities.Add[0] = "NET_ADMIN" },
		"[sandbox].env[REGION]": func(s *spec) {
			s.Containers[0].Env[0].ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{Key: "k"}}
		},
	} {
		got := admit(sent)
		edit(&got.Spec)
		wantError(t, "the spec", CheckAdmitted(sent, got), want)
	}
	for want, edit := range map[string]func(*corev1.Pod){
		"the label sallyport.instance":               func(p *corev1.Pod) { delete(p.Labels, LabelInstance) },
		"the label istio.io/dataplane-mode":          func(p *corev1.Pod) { p.Labels["istio.io/dataplane-mode"] = "ambient" },
		"the annotation mounts.nri.io/pod":           func(p *corev1.Pod) { p.Annotations["mounts.nri.io/pod"] = "[]" },
		"the annotation v1.multus-cni.io":            func(p *corev1.Pod) { p.Annotations["v1.multus-cni.io/default-network"] = "lan" },
		"the annotation k8s.v1.cni.cncf.io/networks": func(p *corev1.Pod) { p.Annotations["k8s.v1.cni.cncf.io/networks"] = "lan" },
	} {
		got := admit(sent)
		edit(got)
		wantError(t, "the metadata", CheckAdmitted(sent, got), want)
	}
}

// An API server without the feature drops the field, and says nothing.
func TestADroppedUserNamespaceMattersIfDemanded(t *testing.T) {
	for hostUsers, refused := range map[string]bool{"": false, runtime.HostUsersFalse: true} {
		p := plainPlan()
		p.Pod.HostUsers = hostUsers
		sent := build(t, p)
		got := admit(sent)
		got.Spec.HostUsers = nil
		if err := CheckAdmitted(sent, got); (err != nil) != refused {
			t.Errorf("host_users %q: got %v", hostUsers, err)
		}
	}
}
