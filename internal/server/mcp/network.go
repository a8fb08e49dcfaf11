package mcp

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api/commands"
	"sallyport/internal/allowlist"
	"sallyport/internal/sandbox"
)

var advice = map[string]string{
	sandbox.BlockedWaiting: "Wait for the user: ask them to answer the prompt (launcher prompts), and try again once they have.",
	sandbox.BlockedAllowed: "The user has allowed it since, so try again.",
	sandbox.BlockedRefused: "No prompt is waiting, so do not wait. If you need it, tell the user why.",
}

func destination(b sandbox.Blocked) string {
	if b.Host == "" || b.Port == 0 {
		return cmp.Or(b.Host, "some traffic")
	}
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// blockedText tells a model which host, why, and whether to wait.
func blockedText(blocks sandbox.Blocks) string {
	var out strings.Builder
	if len(blocks.Blocked) > 0 {
		out.WriteString("\n\nThe sandbox's network policy blocked these while the command ran:")
	}
	for _, b := range blocks.Blocked {
		fmt.Fprintf(&out, "\n- %s: %s (%s). %s", destination(b), b.Detail, b.Reason, advice[b.State])
	}
	if blocks.Incomplete {
		out.WriteString("\n[Some blocked destinations may not be listed; see network_policy.]")
	}
	return out.String()
}

func (s *server) addNetworkTool() {
	add(s, "network_policy", reads, "Tell what the sandbox may reach, and which requests wait for the user's answer. It changes nothing.",
		func(ctx context.Context, box Sandbox, _ struct{}) (sdk.Content, error) {
			n, err := box.Network(ctx)
			return say(commands.Head(networkText(n), box.Tools().ListingChars)), err
		})
}

// networkText has the lists that may be long last.
func networkText(n sandbox.Network) string {
	p := n.Policy
	var out strings.Builder
	switch {
	case p.Mode == allowlist.Isolated:
		return "Mode: isolated. Nothing gets out, and the user is not asked."
	case p.Mode == allowlist.Open:
		out.WriteString("Mode: open. Everything gets out but what is denied below.")
	case p.Prompt:
		out.WriteString("Mode: allowlist. Only TCP to allowed names gets out. Connecting to another name asks the user.")
	default:
		out.WriteString("Mode: allowlist. Only TCP to allowed names gets out. Any other is refused, and the user is not asked.")
	}
	var waiting, granted, refused []string
	for _, b := range n.Waiting {
		waiting = append(waiting, destination(b))
	}
	for _, g := range p.Grants {
		rule := g.Rule.String()
		if !g.Expires.IsZero() {
			rule += " (until " + g.Expires.UTC().Format(time.RFC3339) + ")"
		}
		if g.Allow {
			granted = append(granted, rule)
		} else {
			refused = append(refused, rule)
		}
	}
	if len(waiting) == 0 {
		waiting = []string{"nothing"}
	}
	list(&out, "Waiting for the user", waiting)
	list(&out, "Allowed by the user", granted)
	list(&out, "Denied by the user", refused)
	list(&out, "Ports of host.docker.internal", p.HostPorts)
	list(&out, "Allowed addresses", p.AllowAddresses)
	list(&out, "Hosts limited to these requests", p.Requests)
	list(&out, "Allowed (no port means 80 and 443)", p.Allow)
	list(&out, "Denied", p.Deny)
	return out.String()
}

func list[T any](out *strings.Builder, title string, items []T) {
	separator := "\n" + title + ": "
	for _, item := range items {
		fmt.Fprintf(out, "%s%v", separator, item)
		separator = ", "
	}
}
