// Command servers runs the lab's resolver and origins:
//
//	servers SUBNET
package main

import (
	"log"
	"net/netip"
	"os"

	"sallyport/e2e/lab/servers"
)

func main() {
	servers.Use(netip.MustParsePrefix(os.Args[1]))
	log.Fatal(servers.Run())
}
