package pod

// OnlyAsRootFlag is for an agent that starts as its image's user. Unless that is RootUser, it
// runs nothing, touches nothing, and waits for its pod to be deleted.
const OnlyAsRootFlag = "only-as-root"

// UserCommand has the agent's program print the user that it runs as, and exit. That is UID if the
// image's passwd file gives that user the present group, and otherwise, as always for root, UID:GID.
const UserCommand = "user"

// RootUser is what UserCommand prints for root.
const RootUser = "0:0"

// UserArgs is that command line, for the sandbox's container. agent is the first word of its command.
func UserArgs(agent string) []string { return []string{agent, UserCommand} }
