package runtime

// The values of Exit.Cause. They are stored, and shown to programs.
const (
	CauseEvicted    = "evicted"     // by its node, which was short of something, or by a drain
	CausePreempted  = "preempted"   // to make room for a pod of higher priority
	CauseNodeLost   = "node_lost"   // its node stopped answering, shut down or was deleted
	CausePodDeleted = "pod_deleted" // by something other than this launcher
	CauseKeeperDied = "keeper_died" // which leaves a pod without a network for good
	CausePodFailed  = "pod_failed"  // for another reason, which Exit.Detail gives
)
