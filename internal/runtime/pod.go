package runtime

// Pod is what only a cluster needs to know about a sandbox. Its JSON is stored.
type Pod struct {
	// Template is the JSON of a PodTemplateSpec, or empty. The runtime checks it.
	Template  string       `json:"template,omitempty"`
	Workspace PodWorkspace `json:"workspace,omitzero"`
	// HostUsers is HostUsersTrue, HostUsersFalse, or empty for a user namespace wherever the cluster has them.
	HostUsers string `json:"host_users,omitempty"`
	// Images holds the settings of images whose registry is not to be asked for them.
	Images []ImageSettings `json:"images,omitempty"`
}

// The values of Pod.HostUsers.
const (
	HostUsersTrue  = "true"  // root in the pod is the node's root
	HostUsersFalse = "false" // the pod has a user namespace, or does not start
)

// PodWorkspace says where a pod keeps its workspace. If it is zero, the workspace ends with the pod.
type PodWorkspace struct {
	// Size, in bytes, asks for a claim that is made for the sandbox and removed with it.
	Size         int64  `json:"size,omitempty"`
	StorageClass string `json:"storage_class,omitempty"` // empty for the cluster's default
	// Claim names one that exists instead, and SubPath a folder in it.
	Claim   string `json:"claim,omitempty"`
	SubPath string `json:"sub_path,omitempty"`
}

// ImageSettings stand in for what an image says about itself.
type ImageSettings struct {
	Name       string   `json:"name"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Command    []string `json:"command,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
}
