package kubernetes

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/pod"
)

// patience is how long the runtime waits for things.
type patience struct {
	step    time.Duration // for a pod's start to get any further
	trouble time.Duration // for something that is wrong to pass, such as a lack of room
	slow    time.Duration // for a pull, or a new node
	oldPod  time.Duration // for the end of a sandbox's earlier pod
	// silentNode is for a pod's end on a node that counts as silent, which it does for a while after it is back.
	silentNode time.Duration
	// ping is how often an exec that may be quiet for long shows a load balancer that it is in use.
	ping time.Duration
	// silence is for an exec. The session on a control stream sends something every 30 seconds.
	silence time.Duration
}

var defaultPatience = patience{
	step: 5 * time.Minute, trouble: 2 * time.Minute, slow: 30 * time.Minute, oldPod: time.Minute,
	silentNode: 5 * time.Second, ping: 20 * time.Second, silence: 45 * time.Second,
}

// obstacle is what keeps a pod from having started.
type obstacle struct {
	what   string // completes "the pod ..."
	said   string // by the cluster
	advice string
	kind   obstacleKind
}

type obstacleKind int

const (
	noObstacle obstacleKind = iota
	passing                 // it may, within patience.trouble
	slow                    // work that takes patience.slow at most
	fatal
)

func (o obstacle) Error() string {
	message := "the pod " + o.what + ": " + o.said
	if o.advice != "" {
		message = strings.TrimSuffix(message, ".") + "; " + o.advice
	}
	return message
}

func obstacleOfStatus(m *manifest, containers ...corev1.ContainerStatus) obstacle {
	if c := condition(m, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return obstacle{"has no node", oneLine(c.Message), "check the cluster's room and storage classes, and the sandbox's resources and pod template", passing}
	}
	for _, c := range containers {
		if c.State.Waiting == nil {
			continue
		}
		said := oneLine(c.State.Waiting.Message)
		switch c.State.Waiting.Reason {
		case "ImagePullBackOff": // newer kubelets repeat the failure here, and older ones leave it to the events
			if o := noImage(c.Name, said); strings.Contains(said, "ErrImagePull") {
				return o
			}
			return obstacle{lacksImage, said, "", passing}
		case "ErrImagePull", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable", "SignatureValidationFailed":
			return noImage(c.Name, said)
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError", "PostStartHookError":
			kind := fatal
			if strings.Contains(said, "deadline exceeded") || strings.Contains(said, "is reserved for") { // a busy node
				kind = passing
			}
			return obstacle{"cannot start its container " + c.Name, said, "", kind}
		}
	}
	return obstacle{}
}

const lacksImage = "cannot get an image"

func noImage(container, said string) obstacle {
	o := obstacle{lacksImage, said, "check its name, and the pod template's imagePullSecrets", fatal}
	if container == pod.KeeperContainer {
		o.advice = "load the proxy's image onto the nodes, or push it to a registry and name it in sandbox.network.proxy_image"
	}
	if strings.Contains(said, "QPS exceeded") { // the kubelet's own limit, when many pods start at once
		o.kind = passing
	}
	return o
}

// containerOf names the container that an event is about, if any.
func containerOf(e *corev1.Event) string {
	_, name, _ := strings.Cut(strings.TrimSuffix(e.InvolvedObject.FieldPath, "}"), "{")
	return name
}

// obstacleOfEvent reads what events tell sooner than the status, or alone.
func obstacleOfEvent(e *corev1.Event) obstacle {
	said := oneLine(e.Message)
	switch e.Reason {
	case "Pulling":
		return obstacle{"is waiting for an image", said, "", slow}
	case "ErrImageNeverPull", "InspectFailed", "Failed": // which the status shows only some ten seconds later
		if e.Reason != "Failed" || strings.HasPrefix(said, "Failed to pull image") {
			return noImage(containerOf(e), said)
		}
	case "TriggeredScaleUp", "Nominated":
		return obstacle{"is waiting for a new node", said, "", slow}
	case "FailedMount", "FailedAttachVolume", "FailedMapVolume":
		return obstacle{"cannot mount a volume", said, "", passing}
	case "FailedCreatePodSandBox", "NetworkNotReady":
		return obstacle{"cannot be set up on its node", said, "", passing}
	}
	return obstacle{}
}
