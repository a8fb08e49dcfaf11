// Approve has a sandbox fetch some URLs, says yes to one host when it is asked, and lists the traffic.
//
//	go run ./approve example.org https://example.org/ https://example.com/
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"sallyport/api"
	"sallyport/client"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: approve HOST URL...")
	}
	if err := fetch(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func fetch(ctx context.Context, trusted string, urls []string) error {
	c, err := client.Connect(ctx, client.Config{})
	if err != nil {
		return err
	}
	box, err := c.Open(ctx, api.CreateRequest{TTLSeconds: 900}, client.Options{
		OnPrompt: func(_ context.Context, p api.Prompt) *api.Answer { return client.Decide(p.Host == trusted) },
	})
	if err != nil {
		return err
	}
	defer box.Close()

	for _, url := range urls {
		result, err := box.Run(ctx, client.Cmd{Args: []string{"curl", "--silent", "--url", url}})
		if err != nil {
			return err
		}
		fmt.Printf("%s: exit code %d, %.40q\n%s\n", url, result.ExitCode, result.Stdout, result.BlockedText())
	}
	traffic, err := box.Traffic(ctx)
	for _, record := range traffic {
		fmt.Println(record.Kind, record.Host, record.Verdict)
	}
	return err
}
