// Launcher starts sandboxes, and is both their daemon and its command line.
package main

import (
	"os"

	"sallyport/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
