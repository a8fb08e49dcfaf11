package runtime

// Capabilities are what runtimes differ in.
type Capabilities struct {
	Images bool // a sandbox runs an image, and not this machine's own programs
	Users  bool // a sandbox has more than one user
	// Lacks holds the features that the runtime does not have. Each comes with a
	// reason that completes the sentence "the NAME runtime ...". It is read-only.
	Lacks map[Feature]string
}

// Feature is something that a setting can ask of a runtime. Package config refuses
// the setting if the chosen runtime lacks the feature, so it never reaches a Plan.
type Feature string

// The features.
const (
	AIOProfile      Feature = "the AIO profile"
	NamedVolumes    Feature = "named volumes"
	MemoryLimit     Feature = "a memory limit"
	CPULimit        Feature = "a CPU limit"
	SeccompProfiles Feature = "a choice of seccomp profile"
	Uplinks         Feature = "a choice of uplink"
	ProxyImages     Feature = "a choice of the sidecar's image"
)
