package server

import (
	"context"
	"encoding/json"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/internal/sandbox"
)

// These give mcptools the public types, for as long as runner returns package sandbox's.

func (m mcpSandbox) Exec(ctx context.Context, req commands.ExecRequest) (api.CommandResult, error) {
	return public[api.CommandResult](m.runner.Exec(ctx, req))
}

func (m mcpSandbox) RunBash(ctx context.Context, req commands.RunBashRequest) (api.CommandResult, error) {
	return public[api.CommandResult](m.runner.RunBash(ctx, req))
}

func (m mcpSandbox) RunPython(ctx context.Context, req commands.RunPythonRequest) (api.CommandResult, error) {
	return public[api.CommandResult](m.runner.RunPython(ctx, req))
}

func (m mcpSandbox) Write(ctx context.Context, process string, req commands.WriteRequest) (api.CommandResult, error) {
	return public[api.CommandResult](m.runner.Write(ctx, process, req))
}

func (m mcpSandbox) Stop(ctx context.Context, process string) (api.CommandResult, error) {
	return public[api.CommandResult](m.runner.Stop(ctx, process))
}

func public[To any, From sandbox.CommandResult | sandbox.Network](from From, failure error) (to To, err error) {
	if failure != nil {
		return to, failure
	}
	encoded, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(encoded, &to)
	}
	return to, err
}
