package pod

// PackCommand has the agent's program write a file or a directory to stdout as a tar, and exit.
const PackCommand = "pack"

// PackMissing is its exit code if there is no such file.
const PackMissing = 3

// PackArgs is that command line, for the sandbox's container. agent is the first word of its command.
func PackArgs(agent, path string) []string { return []string{agent, PackCommand, path} }
