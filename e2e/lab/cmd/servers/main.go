// Command servers runs the lab's resolver and origins, inside the lab's container.
package main

import (
	"log"

	"sallyport/e2e/lab/servers"
)

func main() { log.Fatal(servers.Run()) }
