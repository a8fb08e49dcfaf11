package cli

import (
	"cmp"
	"context"
	"path"

	"sallyport/internal/agentproto"
	"sallyport/internal/spec"
	"sallyport/internal/workspace"
)

// useCopy makes the workspace a private copy of the checkout that dir is in, and starts commands in the same place there.
func useCopy(ctx context.Context, wanted *spec.Spec, dir string) error {
	folder, err := workspace.Find(ctx, dir)
	if err != nil {
		return err
	}
	wanted.Dir = cmp.Or(wanted.Dir, path.Join(agentproto.DefaultWorkspace, folder.Subfolder))
	wanted.CopyOf = path.Join(folder.Root, folder.Subfolder)
	return nil
}
