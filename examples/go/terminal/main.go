// Terminal types into a shell on a terminal, as an agent would.
//
//	go run ./terminal
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"sallyport/api"
	"sallyport/client"
)

func main() {
	if err := converse(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func converse(ctx context.Context) error {
	c, err := client.Connect(ctx, client.Config{})
	if err != nil {
		return err
	}
	box, err := c.Open(ctx, api.CreateRequest{}, client.Options{})
	if err != nil {
		return err
	}
	defer box.Close()

	stdin, keyboard := io.Pipe()
	defer keyboard.Close()
	shell, err := box.Start(ctx, client.Cmd{Args: []string{"sh"}, Terminal: true, Stdin: stdin, Timeout: time.Minute})
	if err != nil {
		return err
	}
	if err := shell.Resize(ctx, 40, 120); err != nil {
		return err
	}
	if _, err := io.WriteString(keyboard, "stty size; exit 3\n"); err != nil {
		return err
	}
	result, err := shell.Wait()
	if err != nil {
		return err
	}
	fmt.Printf("%q\nexit code %d\n", result.Stdout, result.ExitCode)
	return nil
}
