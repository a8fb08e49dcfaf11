package podspec

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

const (
	workspace = agentproto.DefaultWorkspace
	// workspaceFolder keeps a new volume's lost+found out of the workspace, which tools expect to be empty.
	workspaceFolder = "workspace"

	shmVolume = "sallyport-shm"
	shmPath   = "/dev/shm"
)

// Claim returns the claim to make before the sandbox's first pod, or nil if it needs none.
func Claim(p runtime.Plan, o Options) *corev1.PersistentVolumeClaim {
	w := p.Pod.Workspace
	if w.Size == 0 {
		return nil
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: objectMeta(ClaimName(p.Instance), p, o), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: byteCount(w.Size)}},
	}}
	if w.StorageClass != "" { // an empty name would ask for no class, and not for the default
		claim.Spec.StorageClassName = &w.StorageClass
	}
	return claim
}

// KeepsWorkspace reports whether the workspace is on a claim, and so outlasts the pod.
func KeepsWorkspace(p runtime.Plan) bool {
	return slices.ContainsFunc(claimMounts(p), func(m runtime.Mount) bool { return m.ContainerPath == workspace })
}

// claimMounts returns the plan's mounts and its workspace, each after those that it lies in.
func claimMounts(p runtime.Plan) []runtime.Mount {
	mounts := slices.Clone(p.Mounts)
	if w := p.Pod.Workspace; w.Size != 0 {
		mounts = append(mounts, runtime.Mount{Volume: ClaimName(p.Instance), SubPath: workspaceFolder, ContainerPath: workspace})
	} else if w.Claim != "" {
		mounts = append(mounts, runtime.Mount{Volume: w.Claim, SubPath: w.SubPath, ContainerPath: workspace})
	}
	slices.SortStableFunc(mounts, func(a, b runtime.Mount) int { return strings.Compare(a.ContainerPath, b.ContainerPath) })
	return mounts
}

// storage returns all the pod's volumes, and the sandbox's mounts besides those of the keeper's files.
func storage(p runtime.Plan) (volumes []corev1.Volume, mounts []pod.Mount, err error) {
	volumes = []corev1.Volume{emptyDir(pod.AgentVolume), emptyDir(pod.KeeperVolume)}
	// A kubelet waits for ever on a pod that has two volumes of one claim.
	volumeOf := map[string]int{}
	for _, m := range claimMounts(p) {
		if err := checkMount(m, p, mounts); err != nil {
			return nil, nil, errkind.Invalid.Errorf("cannot mount %.200q at %.200q: %w", m.HostPath+m.Volume, m.ContainerPath, err)
		}
		if _, ok := volumeOf[m.Volume]; !ok {
			volumeOf[m.Volume] = len(volumes)
			volumes = append(volumes, corev1.Volume{Name: fmt.Sprintf("claim-%d", len(volumeOf)), VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: m.Volume, ReadOnly: true},
			}})
		}
		v := volumes[volumeOf[m.Volume]]
		v.PersistentVolumeClaim.ReadOnly = v.PersistentVolumeClaim.ReadOnly && m.ReadOnly
		mounts = append(mounts, pod.Mount{Volume: v.Name, SubPath: m.SubPath, Path: m.ContainerPath, ReadOnly: m.ReadOnly})
	}
	// The pod's own /dev/shm has 64 MiB, and the keeper shares it.
	if !hasPath(mounts, shmPath) {
		shm := emptyDir(shmVolume)
		shm.EmptyDir.Medium = corev1.StorageMediumMemory
		if p.Resources.Shm > 0 {
			shm.EmptyDir.SizeLimit = new(byteCount(p.Resources.Shm))
		}
		volumes, mounts = append(volumes, shm), slices.Insert(mounts, 0, pod.Mount{Volume: shmVolume, Path: shmPath})
	}
	return volumes, mounts, nil
}

func checkMount(m runtime.Mount, p runtime.Plan, earlier []pod.Mount) error {
	switch {
	case m.HostPath != "" || m.Volume == "":
		return errors.New("a pod can mount only claims")
	case strings.HasPrefix(m.Volume, ClaimName("")) && m.Volume != ClaimName(p.Instance):
		return fmt.Errorf("claims named %s* are the workspaces of other sandboxes, and are removed with those", ClaimName(""))
	case m.SubPath != "" && !fs.ValidPath(m.SubPath):
		return errors.New("its sub_path is not a folder of the claim")
	case slices.ContainsFunc(claimMounts(p), func(outer runtime.Mount) bool { return canRedirect(outer, m) }):
		return errors.New("its sub_path lies in a folder that the sandbox can write, where a link would lead the next pod to the rest of the claim; mount only one of the two")
	case mount.Reserved(m.ContainerPath) || hasPath(pod.SandboxMounts(agentproto.AgentDir), m.ContainerPath):
		return errors.New("the launcher has a file of its own there; choose another path")
	case hasPath(earlier, m.ContainerPath):
		return errors.New("another mount, or the workspace's claim, has the same path; remove or move one of them")
	}
	return nil
}

// canRedirect reports whether a sandbox could make inner show more of a claim than outer does, since
// a kubelet follows links anywhere within one.
func canRedirect(outer, inner runtime.Mount) bool {
	return outer.Volume == inner.Volume && !outer.ReadOnly && outer.SubPath != "" && strings.HasPrefix(inner.SubPath, outer.SubPath+"/")
}

func hasPath(mounts []pod.Mount, path string) bool {
	return slices.ContainsFunc(mounts, func(m pod.Mount) bool { return m.Path == path })
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func volumeMounts(mounts []pod.Mount) (all []corev1.VolumeMount) {
	for _, m := range mounts {
		all = append(all, corev1.VolumeMount{Name: m.Volume, SubPath: m.SubPath, MountPath: m.Path, ReadOnly: m.ReadOnly})
	}
	return all
}
