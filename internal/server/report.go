package server

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"sallyport/api"
	"sallyport/internal/agentproto"
	"sallyport/internal/agentproto/wire"
	"sallyport/internal/config"
	"sallyport/internal/record"
	"sallyport/internal/report"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

func lifeQuery(r *http.Request, id string) report.Query {
	q := report.Query{SandboxID: id, Instance: instanceOf(r)}
	if c, isAdmin := caller(r); !isAdmin {
		q.Client = c.Name
	}
	return q
}

func (s *Server) getReport(w http.ResponseWriter, r *http.Request) error {
	built, err := report.Build(r.Context(), s.Fleet, lifeQuery(r, r.PathValue("id")))
	return reply(w, built, err)
}

func (s *Server) listLives(w http.ResponseWriter, r *http.Request) error {
	q := query{Values: r.URL.Query()}
	limit := q.number("limit", 100, 1, api.MaxRecords)
	if q.err != nil {
		return q.err
	}
	list, err := report.List(s.Fleet, lifeQuery(r, q.Get("sandbox")), int(limit))
	return reply(w, list, err)
}

// commandAuthor says who runs a command, if the context knows.
func commandAuthor(ctx context.Context) string {
	if c, ok := ctx.Value(clientKey{}).(config.Client); ok {
		return "client " + c.Name
	}
	who, _ := ctx.Value(actorKey{}).(string)
	return who
}

// It takes the reason out of the request, which an agent of the first release would refuse with it.
func (r runner) record(ctx context.Context, command string, env map[string]string, reason *string) {
	r.sb.GiveReason(*reason)
	*reason = ""
	r.sb.RecordCommand(command, slices.Collect(maps.Values(env)), commandAuthor(ctx))
}

// recordReportedExit logs the exit code that a run's owner has had from the agent, if it names one.
func recordReportedExit(r *http.Request, sb *sandbox.Sandbox) {
	if code, err := strconv.Atoi(r.URL.Query().Get("exit")); err == nil {
		sb.RecordExit(store.Exit{Code: code})
	}
}

// recordProxiedCommand logs the command that a request to the agent starts, if it starts one.
func recordProxiedCommand(r *http.Request, sb *sandbox.Sandbox) {
	if r.Method != http.MethodPut || !strings.HasPrefix("/"+r.PathValue("path"), wire.Prefix+"commands/") {
		return
	}
	var seen bytes.Buffer
	var command agentproto.Command
	err := json.NewDecoder(io.TeeReader(io.LimitReader(r.Body, maxSpec), &seen)).Decode(&command)
	r.Body = io.NopCloser(io.MultiReader(&seen, r.Body))
	if err != nil || len(command.Args) == 0 {
		return
	}
	for i, variable := range command.Env {
		_, command.Env[i], _ = strings.Cut(variable, "=")
	}
	sb.GiveReason("") // an earlier command's is not this one's
	sb.RecordCommand(record.CommandLine(command.Args), command.Env, commandAuthor(r.Context()))
}
