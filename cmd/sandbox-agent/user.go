//go:build linux

package main

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"sallyport/internal/guest/account"
	"sallyport/internal/pod"
)

// ownUser answers pod.UserCommand. A uid by itself keeps the user's other groups.
func ownUser() string {
	uid, gid := os.Getuid(), os.Getgid()
	if uid != 0 {
		if u, err := (account.System{Root: "/"}).Lookup(strconv.Itoa(uid)); err == nil && u.Name != "" && u.GID == gid {
			return strconv.Itoa(uid)
		}
	}
	return fmt.Sprintf("%d:%d", uid, gid)
}

// stayIdleUnlessRoot returns only for root. Anyone else keeps the container running, so that it can be asked for its user.
func stayIdleUnlessRoot() {
	if ownUser() == pod.RootUser {
		return
	}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM)
	<-ended
	os.Exit(0)
}
