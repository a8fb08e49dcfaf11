package egress

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"sallyport/internal/wait"
)

const (
	// ballast is never touched, so it takes no memory. It only makes the heap look
	// large enough that a busy proxy does not collect it a hundred times a second.
	ballast = 16 << 20
	// The proxy is quiet when it allocates less than quietBytes in quietTime.
	quietTime  = 2 * time.Second
	quietBytes = 64 << 10
	// worthReturning is how much must have been allocated since memory last went back to the system.
	worthReturning = 2 << 20
)

// ManageHeap trades memory for speed while the proxy is busy, and gives the memory back
// when it falls quiet. It never returns, and is for a process that is only a proxy.
func ManageHeap() {
	untouched := make([]byte, ballast)
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for before, returned := uint64(0), uint64(ballast); ; runtime.KeepAlive(untouched) {
		time.Sleep(wait.UntilTick(quietTime))
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < quietBytes && now-returned > worthReturning {
			debug.FreeOSMemory()
			returned = now
		}
		before = now
	}
}
