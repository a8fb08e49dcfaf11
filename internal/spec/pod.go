package spec

import (
	"slices"

	"sallyport/api"
	"sallyport/internal/agentproto"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
)

// ClaimAdvice is the fix for whatever is refused because KeepsFiles is false.
const ClaimAdvice = "give it a claim with sandbox.kubernetes.workspace"

// KeepsFiles reports whether the workspace outlasts a stop. A pod's does only on a claim.
func (s *Spec) KeepsFiles() bool {
	c := &s.Config
	return c.RuntimeName() != catalog.Kubernetes || c.Kubernetes.Workspace != runtime.PodWorkspace{} ||
		slices.ContainsFunc(c.Mounts, func(m config.Mount) bool { return m.ContainerPath == agentproto.DefaultWorkspace })
}

// checkPod refuses what a pod would lose files by.
func (s Spec) checkPod() error {
	switch {
	case s.Config.RuntimeName() != catalog.Kubernetes:
	case s.CopyOf != "" && s.Config.Kubernetes.Workspace.Size == 0:
		return errkind.Invalid.Codef(api.CodeUnsupported, "--copy: the kubernetes runtime keeps a private copy on a claim of its own; set sandbox.kubernetes.workspace.size")
	case s.IsService() && !s.KeepsFiles():
		return errkind.Invalid.Codef(api.CodeUnsupported, "restart: always: the kubernetes runtime starts a new pod each time, which would lose the workspace; %s", ClaimAdvice)
	}
	return nil
}
