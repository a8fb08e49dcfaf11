package server

import (
	"sallyport/api"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
)

// publicEvents returns the events of one sandbox as its caller may see them. A client gets
// only the kinds that are named here.
func publicEvents(sb *sandbox.Sandbox, isAdmin bool, all []api.Event) (shown []api.Event) {
	for _, e := range all {
		if removed, ok := e.Body.(api.RemovedSandbox); ok {
			removed.Reason = sb.Stored().Removal.Reason
			e.Body = removed
		}
		if !isAdmin {
			e.Body = bodyForClient(e.Body)
		}
		if e.Body != nil {
			shown = append(shown, e)
		}
	}
	return shown
}

func bodyForClient(body any) any {
	switch b := body.(type) {
	case api.Clock, api.RemovedSandbox:
		return b
	case api.Sandbox:
		return sandboxForClient(b)
	case api.Prompt:
		return promptForClient(b)
	case api.ClosedPrompt:
		b.By, b.TemporarySeconds = "", 0
		return b
	case api.Record:
		return record.ForClient(b)
	case api.ConnectionList:
		b.Connections = recordsForClient(b.Connections)
		return b
	}
	return nil
}

// promptForClient keeps what is asked, and leaves out what serves the admin's answer: the
// host's paths, and the warnings, against which a client could try out names.
func promptForClient(p api.Prompt) api.Prompt {
	p.Context.Project = ""
	return api.Prompt{
		ID: p.ID, Subject: p.Subject, Protocol: p.Protocol, Waiting: p.Waiting, Attempts: p.Attempts, Created: p.Created, Deadline: p.Deadline,
		ProgramLeft: p.ProgramLeft, SandboxID: p.SandboxID, Instance: p.Instance, Kind: p.Kind, Review: p.Review, Summary: p.Summary,
		Context: p.Context, Advice: api.Advice{Domain: p.Advice.Domain, Warnings: []api.Warning{}},
	}
}

func recordsForClient(records []api.Record) []api.Record {
	shown := make([]api.Record, len(records))
	for i, r := range records {
		shown[i] = record.ForClient(r)
	}
	return shown
}
