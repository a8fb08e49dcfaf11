package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sallyport/internal/approval"
	"sallyport/internal/daemon"
	"sallyport/internal/server"
)

func newPromptsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "prompts",
		Short: "List the prompts that wait for an answer",
		Args:  cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, _ []string) error {
			var list server.PromptList
			if err := c.Get(cmd.Context(), "/v1/prompts", &list); err != nil {
				return err
			}
			return printList(cmd, asJSON, list.Prompts, "PROMPT\tSANDBOX\tDESTINATION\tPROTOCOL\tWAITING\tWARNINGS", func(p server.Prompt) []string {
				return []string{p.ID, p.SandboxID, p.Subject.String(), p.Protocol, waiting(p), strings.Join(warnings(p), " ")}
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func waiting(p server.Prompt) string {
	if p.Waiting == 0 {
		return "none held"
	}
	return fmt.Sprintf("%d held, %s left", p.Waiting, brief(time.Until(p.Deadline)))
}

func warnings(p server.Prompt) (lines []string) {
	if p.Advice.Unicode != "" {
		lines = append(lines, "Reads as "+p.Advice.Unicode+".")
	}
	for _, w := range p.Advice.Warnings {
		lines = append(lines, w.Message)
	}
	return lines
}

func newAnswerCommand(allow bool) *cobra.Command {
	answer := server.Answer{Allow: &allow}
	cmd := &cobra.Command{
		Use:   "deny PROMPT...",
		Short: "Answer a prompt with no, and remember it",
		Args:  cobra.MinimumNArgs(1),
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, ids []string) (err error) {
			for _, id := range ids {
				err = errors.Join(err, c.Call(cmd.Context(), http.MethodPost, daemon.Path("/v1/prompts", id, "answer"), answer, nil))
			}
			return err
		}),
	}
	if allow {
		cmd.Use, cmd.Short = "approve PROMPT...", "Answer a prompt with yes"
	}
	cmd.Flags().StringVar(&answer.Scope, "for", string(approval.Sandbox), "the answer's `SCOPE`: once, temporary, sandbox or always")
	cmd.Flags().StringVar(&answer.Rule, "rule", "", "answer for a wider `RULE` that covers the prompt, such as *.example.org")
	return cmd
}

func newGrantsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "grants",
		Short: "List standing approvals and denials",
		Args:  cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, _ []string) error {
			var list server.GrantList
			if err := c.Get(cmd.Context(), "/v1/grants", &list); err != nil {
				return err
			}
			return printList(cmd, asJSON, list.Grants, "GRANT\tANSWER\tRULE\tSCOPE\tFOR\tBY", grantRow)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.AddCommand(&cobra.Command{
		Use:   "rm GRANT...",
		Short: "Take grants back, and close what they alone allowed",
		Args:  cobra.MinimumNArgs(1),
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, ids []string) (err error) {
			for _, id := range ids {
				err = errors.Join(err, c.Call(cmd.Context(), http.MethodDelete, daemon.Path("/v1/grants", id), nil, nil))
			}
			return err
		}),
	})
	return cmd
}

func grantRow(g approval.Grant) []string {
	answer, scope := "deny", string(g.Scope)
	if g.Allow {
		answer = "allow"
	}
	if !g.Expires.IsZero() {
		scope += ", " + brief(time.Until(g.Expires)) + " left"
	}
	return []string{g.ID, answer, g.Describe(), scope, g.SandboxID + g.Source, g.By}
}
