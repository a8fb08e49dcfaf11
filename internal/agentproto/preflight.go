package agentproto

// The flags for what an agent checks or supplies before it accepts any command.
const (
	// MountedFlag and ReadOnlyFlag each name a path that must be a mount point. They may be repeated.
	MountedFlag  = "mounted"
	ReadOnlyFlag = "read-only"
	// GuardedFlag names a writable mount that has others in it, which no link may have parted from it. It may be repeated.
	GuardedFlag = "guarded"
	// HiddenFlag names a mask. The agent ends the sandbox if it finds anything there. It may be repeated.
	HiddenFlag = "hidden"
	// WriteResolverFlag and WriteHostsFlag are for an engine that leaves those files in /etc unfinished.
	WriteResolverFlag = "write-resolver"
	WriteHostsFlag    = "write-hosts"
	// RestrictCallsFlag is for an engine whose default seccomp profile allows more than Docker's.
	RestrictCallsFlag = "restrict-calls"
	// WallFlag is for a pod. The agent exits unless the sandbox has no interface that leads out, and no means to get one.
	WallFlag = "require-wall"
)
