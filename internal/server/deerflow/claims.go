package deerflow

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sallyport/internal/config"
	"sallyport/internal/spec"
)

// mountClaims is mount for a cluster. The launcher cannot look into a claim, and a kubelet follows
// links anywhere within one. So a request chooses no sub-path: each follows from its user, its thread
// and its target, and none lies in a folder that a sandbox can write.
func (l Layout) mountClaims(wanted *spec.Spec, r *request) error {
	c := l.Claims
	if c.Data == "" && len(r.ExtraMounts) > 0 {
		return errors.New("this key may mount nothing; on a cluster, set launcher.deerflow_claims.data to the claim of DeerFlow's state directory, and use the key in sandbox.provisioner_api_key")
	}
	folders, err := r.extraFolders()
	if err != nil {
		return err
	}
	for _, f := range folders {
		if wanted.Covers(f.target) {
			return fmt.Errorf("cannot mount at %.200q: a mount of the launcher's configuration is there", f.target)
		}
	}
	mounts := slices.Clone(wanted.Config.Mounts)
	if c.Skills != "" && !wanted.Covers(r.SkillsPath) {
		mounts = append(mounts, config.Mount{Volume: c.Skills, SubPath: c.SkillsOf(r.UserID, r.ThreadID), ContainerPath: r.SkillsPath, ReadOnly: true})
	}
	var builtIn []folder
	if c.Data != "" && l.ThreadData {
		builtIn = append(builtIn, r.threadData())
	}
	if c.Data != "" && c.Skills == "" {
		builtIn = append(builtIn, r.skills()...)
	}
	for _, f := range builtIn {
		if !wanted.Covers(f.target) && !slices.ContainsFunc(folders, func(extra folder) bool { return extra.target == f.target }) {
			folders = append(folders, f)
		}
	}
	for _, f := range folders {
		mounts = append(mounts, config.Mount{Volume: c.Data, SubPath: path.Join(c.DataSubPath, f.rel), ContainerPath: f.target, ReadOnly: !f.writable})
	}
	wanted.Config.Mounts = mounts
	return wanted.Validate()
}

// extraFolders returns the folders that extra_mounts name. A host path is the gateway's, so only its
// end means anything here, and it is compared and never used.
func (r *request) extraFolders() (folders []folder, err error) {
	for _, m := range r.ExtraMounts {
		f, _ := r.extraFolder(m.ContainerPath)
		if !strings.HasSuffix(m.HostPath, "/"+f.rel) {
			return nil, fmt.Errorf("cannot mount %.200q at %s: this user and thread may have only %s of DeerFlow's state directory there", m.HostPath, f.target, f.rel)
		}
		f.writable = f.writable && !m.ReadOnly
		folders = append(folders, f)
	}
	return folders, nil
}
