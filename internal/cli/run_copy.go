package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path"

	"sallyport/client"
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

// discard removes the run's sandbox. It is no failure that one stays for the work in its private copy.
func (f *foreground) discard(ctx context.Context) error {
	err := f.client.Discard(ctx, f.sandbox)
	if client.StatusOf(err) == http.StatusConflict && workspace.Store(f.client.Home.Copy(f.sandbox.Instance)).Filled() {
		say(f.cmd, "%v", errors.Unwrap(err))
		return nil
	}
	return err
}
