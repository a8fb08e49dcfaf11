// Run streams a command through a new sandbox, which goes when this program does.
//
//	echo hello | go run ./run tr a-z A-Z
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"sallyport/api"
	"sallyport/client"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt) // Ctrl-C ends the command
	result, err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
	if blocked := result.BlockedText(); blocked != "" {
		fmt.Fprintln(os.Stderr, blocked)
	}
	os.Exit(result.ExitCode)
}

func run(ctx context.Context, args []string) (client.Result, error) {
	c, err := client.Connect(ctx, client.Config{})
	if err != nil {
		return client.Result{}, err
	}
	box, err := c.Open(ctx, api.CreateRequest{}, client.Options{})
	if err != nil {
		return client.Result{}, err
	}
	defer box.Close()
	return box.Run(ctx, client.Cmd{Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
}
