package preflight

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sallyport/internal/link"
)

// harmless are the capabilities that a sandbox may have. None gives a right to its network.
var harmless = []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID}

// CheckWall does nothing outside a pod. After an error the agent must exit, and not merely
// refuse commands, since the cluster lets others run them in a container for as long as it lasts.
func (o *Options) CheckWall() error {
	if !o.wall {
		return nil
	}
	for _, check := range []func() error{checkNetwork, checkCapabilities, checkSharing} {
		if err := check(); err != nil {
			return fmt.Errorf("the pod does not contain the sandbox, so nothing was run: %w; look for a webhook or a network plugin that changes pods", err)
		}
	}
	return nil
}

func checkNetwork() error {
	if err := link.CheckInterfaces(); err != nil {
		return err
	}
	addrs, err := net.InterfaceAddrs()
	if err == nil && !slices.ContainsFunc(addrs, func(a net.Addr) bool { return a.String() == link.Gateway.String()+"/32" }) {
		return errors.New("the keeper has made no link")
	}
	return err
}

// checkCapabilities reads the bounding set, which also limits what else is started in the container.
func checkCapabilities() error {
	if set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); err != nil || set != 1 {
		return errors.New("the sandbox would be allowed privilege escalation")
	}
	for capability := uintptr(0); ; capability++ {
		switch held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); {
		case errors.Is(err, unix.EINVAL) && capability > unix.CAP_SYS_ADMIN: // past the last one
			return nil
		case err != nil:
			return fmt.Errorf("reading the sandbox's capabilities: %w", err)
		case held != 0 && !slices.Contains(harmless, capability):
			return fmt.Errorf("the sandbox would have capability number %d", capability)
		}
	}
}

// checkSharing looks for what the containers of a pod can have in common, by which the sandbox could reach the proxy.
func checkSharing() error {
	if os.Getpid() != 1 {
		return errors.New("the sandbox would see other processes than its own")
	}
	if text, err := os.ReadFile("/etc/resolv.conf"); err != nil || string(text) != link.ResolverFile() {
		return errors.New("the sandbox would not have its own /etc/resolv.conf")
	}
	return nil
}
