//go:build linux

package helper

// KeeperCommand is SupervisorCommand.
const KeeperCommand = SupervisorCommand

// RunKeeper is RunSupervisor.
func RunKeeper() error { return RunSupervisor() }
