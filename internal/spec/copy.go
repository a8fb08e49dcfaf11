package spec

import (
	"path"
	"path/filepath"

	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
)

// checkCopy refuses a private copy that could not be the sandbox's own workspace.
func (s Spec) checkCopy() error {
	switch {
	case s.CopyOf == "":
		return nil
	case s.Client != "":
		return errkind.Invalid.Errorf("a client's sandbox cannot have a private copy")
	case !filepath.IsAbs(s.CopyOf):
		return errkind.Invalid.Errorf("the folder to copy, %q, is not an absolute path", s.CopyOf)
	}
	for _, m := range s.Config.Mounts {
		if at := path.Clean(m.ContainerPath); at == agentproto.DefaultWorkspace || at == agentproto.DefaultWorkspace+"/.git" {
			return errkind.Invalid.Errorf("the private copy goes in %s, so nothing can be mounted at %s; mount it elsewhere", agentproto.DefaultWorkspace, at)
		}
	}
	return nil
}
