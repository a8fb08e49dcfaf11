package podspec

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
)

// Without requests a cluster would reserve the whole limits, for a sandbox that mostly waits.
// With these and the keeper's, a node of 4 cores and 16 GiB holds the kubelet's default of 110 pods.
const (
	sandboxMilliCPUs = 20
	sandboxMemory    = 64 << 20
	keeperMilliCPUs  = 10
)

func byteCount(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }
func milliCPUs(n int64) resource.Quantity { return *resource.NewMilliQuantity(n, resource.DecimalSI) }

func limitsOf(r runtime.Resources) corev1.ResourceList {
	limits := corev1.ResourceList{}
	if r.Memory > 0 {
		limits[corev1.ResourceMemory] = byteCount(r.Memory)
	}
	if r.CPUs > 0 {
		limits[corev1.ResourceCPU] = milliCPUs(int64(math.Round(r.CPUs * 1000)))
	}
	return limits
}

var defaultLimits = limitsOf(runtime.Resources{Memory: runtime.DefaultMemory, CPUs: runtime.DefaultCPUs})

// sandboxResources lets the template's limit take the place of a default. Where both the plan
// and the template have chosen one, the lower holds.
func sandboxResources(planned runtime.Resources, wanted corev1.ResourceRequirements) corev1.ResourceRequirements {
	limits := merged(limitsOf(planned), wanted.Limits)
	for name, limit := range limitsOf(planned) {
		if !limit.Equal(defaultLimits[name]) && limit.Cmp(limits[name]) < 0 {
			limits[name] = limit
		}
	}
	requests := corev1.ResourceList{corev1.ResourceCPU: milliCPUs(sandboxMilliCPUs), corev1.ResourceMemory: byteCount(sandboxMemory)}
	return within(limits, merged(requests, wanted.Requests))
}

func keeperResources(wanted corev1.ResourceRequirements) corev1.ResourceRequirements {
	limits := corev1.ResourceList{corev1.ResourceMemory: byteCount(pod.KeeperMemoryLimit)}
	requests := corev1.ResourceList{corev1.ResourceCPU: milliCPUs(keeperMilliCPUs), corev1.ResourceMemory: byteCount(pod.KeeperMemoryRequest)}
	return within(merged(limits, wanted.Limits), merged(requests, wanted.Requests))
}

// within lowers each request to its limit, since a cluster refuses one above.
func within(limits, requests corev1.ResourceList) corev1.ResourceRequirements {
	for name, request := range requests {
		if limit, ok := limits[name]; ok && limit.Cmp(request) < 0 {
			requests[name] = limit
		}
	}
	return corev1.ResourceRequirements{Limits: limits, Requests: requests}
}

func limitNotes(planned runtime.Resources, wanted corev1.ResourceRequirements) (notes []string) {
	asked, given := limitsOf(planned), sandboxResources(planned, wanted)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		want, limit, request := asked[name], given.Limits[name], wanted.Requests[name]
		if !want.Equal(defaultLimits[name]) && limit.Cmp(want) < 0 {
			notes = append(notes, fmt.Sprintf("the pod template limits the sandbox's %s to %s, and not the %s of sandbox.resources", name, &limit, &want))
		}
		if want.Equal(defaultLimits[name]) && limit.Cmp(request) < 0 {
			notes = append(notes, fmt.Sprintf("the pod template requests %s of %s, but the limit is %s; raise it in sandbox.resources", &request, name, &limit))
		}
	}
	return notes
}
