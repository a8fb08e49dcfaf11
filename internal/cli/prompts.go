package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sallyport/api"
	"sallyport/internal/localclient"
)

func newPromptsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "prompts",
		Short: "List the prompts that wait for an answer",
		Args:  cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *localclient.Client, _ []string) error {
			prompts, err := c.Prompts(cmd.Context())
			if err != nil {
				return err
			}
			return printList(cmd, asJSON, prompts, "PROMPT\tSANDBOX\tDESTINATION\tPROTOCOL\tWAITING\tWARNINGS", func(p api.Prompt) []string {
				return []string{p.ID, p.SandboxID, p.Subject.String(), p.Protocol, waiting(p), strings.Join(warnings(p), " ")}
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func waiting(p api.Prompt) string {
	if p.Waiting == 0 {
		return "none held"
	}
	return fmt.Sprintf("%d held, %s left", p.Waiting, shortDuration(time.Until(p.Deadline)))
}

func warnings(p api.Prompt) (lines []string) {
	if p.Advice.Unicode != "" {
		lines = append(lines, "Reads as "+p.Advice.Unicode+".")
	}
	for _, w := range p.Advice.Warnings {
		lines = append(lines, w.Message)
	}
	return lines
}

func newAnswerCommand(allow bool) *cobra.Command {
	answer := api.Answer{Allow: &allow}
	cmd := &cobra.Command{
		Use:   "deny PROMPT...",
		Short: "Answer a prompt with no, and remember it",
		Args:  cobra.MinimumNArgs(1),
		RunE: withDaemon(func(cmd *cobra.Command, c *localclient.Client, ids []string) (err error) {
			for _, id := range ids {
				err = errors.Join(err, c.Answer(cmd.Context(), id, answer))
			}
			return err
		}),
	}
	if allow {
		cmd.Use, cmd.Short = "approve PROMPT...", "Answer a prompt with yes"
	}
	cmd.Flags().StringVar((*string)(&answer.Scope), "for", string(api.ScopeSandbox), "the answer's `SCOPE`: once, temporary, sandbox or always")
	cmd.Flags().StringVar(&answer.Rule, "rule", "", "answer for a wider `RULE` that covers the prompt, such as *.example.org")
	return cmd
}

func newGrantsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "grants",
		Short: "List standing approvals and denials",
		Args:  cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *localclient.Client, _ []string) error {
			grants, err := c.Grants(cmd.Context())
			if err != nil {
				return err
			}
			return printList(cmd, asJSON, grants, "GRANT\tANSWER\tRULE\tSCOPE\tFOR\tBY", grantRow)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.AddCommand(&cobra.Command{
		Use:   "rm GRANT...",
		Short: "Take grants back, and close what they alone allowed",
		Args:  cobra.MinimumNArgs(1),
		RunE: withDaemon(func(cmd *cobra.Command, c *localclient.Client, ids []string) (err error) {
			for _, id := range ids {
				err = errors.Join(err, c.RemoveGrant(cmd.Context(), id))
			}
			return err
		}),
	})
	return cmd
}

func grantRow(g api.Grant) []string {
	answer, scope := "deny", string(g.Scope)
	if g.Allow {
		answer = "allow"
	}
	if !g.Expires.IsZero() {
		scope += ", " + shortDuration(time.Until(g.Expires)) + " left"
	}
	return []string{g.ID, answer, strings.TrimSpace(g.Method + " " + g.Rule + g.Path), scope, g.SandboxID + g.Source, g.By}
}
