package client_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/gorilla/websocket"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/client"
)

// This runs a command in a new sandbox, and shows what the policy blocked.
func Example() {
	daemon := fakeDaemon()
	defer daemon.Close()
	ctx := context.Background()

	c, err := client.New(daemon.URL, "a key of launcher.clients") // or client.Local()
	if err != nil {
		panic(err)
	}
	info, err := c.CreateSandbox(ctx, api.CreateRequest{})
	if err != nil {
		panic(err)
	}
	box := c.Instance(info)
	defer box.Remove(ctx) //nolint:errcheck // an idle sandbox is removed anyway

	result, err := box.RunBash(ctx, commands.RunBashRequest{Command: "curl -s https://example.org/"})
	if err != nil {
		panic(err)
	}
	fmt.Println("exit code", *result.ExitCode)
	for _, b := range result.Blocked {
		fmt.Println(b.Address(), "is", b.State)
	}
	// Output:
	// exit code 35
	// example.org:443 is waiting
}

// This approves every prompt about one host, and denies the others.
func ExampleClient_Watch() {
	daemon := fakeDaemon()
	defer daemon.Close()
	ctx := context.Background()

	c, err := client.New(daemon.URL, "the admin's token") // or client.Local()
	if err != nil {
		panic(err)
	}
	events, err := c.Watch(ctx)
	if err != nil {
		panic(err)
	}
	defer events.Close()
	for {
		event, err := events.Next()
		if err != nil {
			return
		}
		if prompt, ok := event.Body.(api.Prompt); ok {
			err := c.Answer(ctx, prompt.ID, api.Answer{Allow: new(prompt.Host == "example.org")})
			fmt.Println(prompt.Subject, err)
		}
	}
	// Output: example.org:443 <nil>
}

func fakeDaemon() *httptest.Server {
	replies := map[string]string{
		"/v1/sandboxes":            `{"id": "a"}`,
		"/v1/sandboxes/a/run_bash": `{"exit_code": 35, "blocked": [{"host": "example.org", "port": 443, "state": "waiting"}]}`,
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !websocket.IsWebSocketUpgrade(r) {
			_, _ = io.WriteString(w, replies[r.URL.Path])
		} else if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			_ = conn.WriteJSON(api.Event{Type: api.EventPrompt, Body: api.Prompt{ID: "p", Subject: api.Subject{Host: "example.org", Port: 443}}})
			_ = conn.Close()
		}
	}))
}
