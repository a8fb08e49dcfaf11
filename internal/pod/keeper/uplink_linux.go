package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/vishvananda/netlink"

	"sallyport/internal/link"
)

// uplinkName is what every container runtime calls a pod's interface.
const uplinkName = "eth0"

// virtualKinds are what network plugins give a pod.
var virtualKinds = []string{"veth", "netkit", "ipvlan", "macvlan"}

var socketsInUse = regexp.MustCompile(`(?m)^(TCP|UDP)6?: inuse [1-9]`)

// moveUplink takes the pod's interface into a new namespace, and leaves the pod with none.
func moveUplink() (*namespace, error) {
	device, err := findUplink()
	if err != nil {
		return nil, err
	}
	settings, err := readSettings(device)
	for tries := 1; errors.Is(err, netlink.ErrDumpInterrupted) && tries < 5; tries++ { // as when an IPv6 address settles
		settings, err = readSettings(device)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot carry over the pod's network: %w", err)
	}
	ns, err := newNamespace()
	if err != nil {
		return nil, fmt.Errorf("making a network namespace: %w; the keeper needs SYS_ADMIN, and a container runtime that shares the node's kernel", err)
	}
	if err := netlink.LinkSetNsPid(device, ns.thread); err != nil {
		return nil, fmt.Errorf("moving the pod's %s: %w", uplinkName, err)
	}
	if err := ns.do(settings.restore); err != nil {
		return nil, fmt.Errorf("setting up the moved %s: %w", uplinkName, err)
	}
	return ns, link.CheckInterfaces()
}

// findUplink refuses a namespace that is not as a plugin leaves a new pod's. It might be the node's own.
func findUplink() (netlink.Link, error) {
	if err := link.CheckInterfaces(uplinkName); err != nil {
		return nil, fmt.Errorf("%w; give the pod one network, and not the node's", err)
	}
	device, err := netlink.LinkByName(uplinkName)
	if err != nil {
		return nil, fmt.Errorf("finding the pod's %s: %w", uplinkName, err)
	}
	if !slices.Contains(virtualKinds, device.Type()) {
		return nil, fmt.Errorf("the pod's %s is of the kind %q, and only these can be moved: %q", uplinkName, device.Type(), virtualKinds)
	}
	for _, file := range []string{"sockstat", "sockstat6"} {
		counts, err := os.ReadFile("/proc/thread-self/net/" + file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // as without IPv6
			return nil, err
		} else if socketsInUse.Match(counts) {
			return nil, errors.New("another program has sockets in the pod's network; keep the pod out of any service mesh, and off the node's network")
		}
	}
	return device, nil
}
