// Serve copies a folder into a sandbox, serves it from there until Ctrl-C, and copies the server's log out.
//
//	go run ./serve ./site access.log
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"sallyport/api"
	"sallyport/api/files"
	"sallyport/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: serve FOLDER LOG")
	}
	if err := serve(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, folder, logFile string) error {
	c, err := client.Connect(ctx, client.Config{})
	if err != nil {
		return err
	}
	box, err := c.Open(ctx, api.CreateRequest{}, client.Options{})
	if err != nil {
		return err
	}
	defer box.Close()

	if _, err := box.Files().CopyIn(ctx, folder, files.UnpackRequest{Path: "/tmp/site"}); err != nil {
		return err
	}
	server, err := box.Start(ctx, client.Cmd{Command: "exec python3 -m http.server 8000 2>/tmp/access.log", Dir: "/tmp/site"})
	if err != nil {
		return err
	}
	forward, err := box.Forward(8000)
	if err != nil {
		return err
	}
	interrupted, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	fmt.Println(forward.URL())
	select {
	case <-interrupted.Done():
	case <-server.Done():
	}

	if err := server.Stop(ctx, time.Second); err != nil {
		return err
	}
	_, err = box.Files().CopyOut(ctx, files.PackRequest{Path: "/tmp/access.log"}, logFile)
	return err
}
