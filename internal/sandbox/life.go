package sandbox

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"sallyport/api"
	"sallyport/internal/agentproto"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/secret"
	"sallyport/internal/store"
)

// This file tells the log what a report needs besides traffic. An unlisted sandbox tells nothing.

// minMasked is the length from which a variable's value is masked in a command.
const minMasked = 8

// life is what the log has been told of a sandbox by this launcher.
type life struct {
	told    sync.Map    // the set of its facts' keys
	exited  atomic.Bool // the end of this run has its record
	skipped atomic.Int64
	rate    *rate.Limiter // of commands
}

func newLife() *life { return &life{rate: rate.NewLimiter(10, 1000)} }

// DescribeToLog tells the log what the sandbox now has access to, and returns a wait for that to be stored.
// It comes before a policy is sent, so that a report knows all that was ever in force.
func (s *Sandbox) DescribeToLog() (await func()) {
	if s.isUnlisted() {
		return func() {}
	}
	stored := s.Stored()
	wanted := &stored.Spec
	life := store.Life{
		Instance: s.instance, ID: stored.ID, Client: wanted.Client, Runtime: wanted.Config.RuntimeName(),
		Project: wanted.Project, Agent: wanted.Agent, Created: stored.Created, LogStart: stored.LogStart,
		Limits: wanted.Config.Network.Uploads, Accounts: stored.Uploads, Final: s.is(removing, removed),
	}
	if s.runtime.Capabilities().Images {
		life.Image = wanted.Config.Image
	}
	facts := slices.DeleteFunc(slices.Concat(accessFacts(stored), s.policyFacts()), func(f store.Fact) bool {
		_, told := s.life.told.Load(f.Key)
		return told
	})
	done := make(chan struct{})
	s.fleet.Log.Describe(life, facts, func(err error) {
		for _, f := range facts {
			if err == nil {
				s.life.told.Store(f.Key, true)
			}
		}
		close(done)
	})
	return func() { <-done }
}

func fact(kind record.Kind, reason, rule, path, detail string) store.Fact {
	r := record.Record{Time: time.Now(), Kind: kind, Verdict: record.Allow, Reason: reason, Rule: rule, Path: path, Detail: detail}
	return store.Fact{Record: r, Key: fmt.Sprintf("%s %s %q %q %q", kind, reason, rule, path, detail)}
}

func accessFacts(stored *store.Sandbox) (facts []store.Fact) {
	wanted := &stored.Spec
	add := func(kind api.AccessKind, source, path, detail string) {
		facts = append(facts, fact(record.Mount, string(kind), source, path, detail))
	}
	for _, m := range wanted.Config.Mounts {
		if m.HostPath == "" {
			add(api.AccessVolume, path.Join(m.Volume, m.SubPath), m.ContainerPath, record.MountDetail(!m.ReadOnly, nil))
		} else {
			add(api.AccessMount, m.HostPath, m.ContainerPath, record.MountDetail(!m.ReadOnly, slices.Concat(wanted.Config.Hide, m.Hide)))
		}
	}
	if wanted.CopyOf != "" {
		add(api.AccessCopy, wanted.CopyOf, agentproto.DefaultWorkspace, record.MountDetail(false, wanted.Config.Hide))
	}
	if wanted.SSHAgent != "" {
		add(api.AccessSSHAgent, wanted.SSHAgent, agentproto.SSHAgentSocket, "")
	}
	for _, port := range wanted.Config.Network.HostPorts {
		add(api.AccessHostPort, strconv.Itoa(int(port)), "", "")
	}
	for _, variables := range []map[string]string{wanted.Config.Environment, wanted.Asked.Env, stored.Manifests.Environment} {
		if len(variables) > 0 {
			add(api.AccessVariables, "", "", strings.Join(slices.Sorted(maps.Keys(variables)), ", "))
		}
	}
	for _, s := range wanted.Config.Secrets {
		var hosts []string
		for _, h := range s.Hosts {
			hosts = append(hosts, h.String())
		}
		facts = append(facts, fact(record.Secret, "placeholder", s.Env, "", strings.Join(hosts, ", ")))
	}
	return facts
}

func (s *Sandbox) policyFacts() []store.Fact {
	n := s.Network()
	facts := []store.Fact{fact(store.Setting, record.SetLimits, "", "", fmt.Sprint(n.Uploads))}
	if n.Mode == allowlist.Open {
		facts = append(facts, fact(store.Setting, record.SetOpen, "", "", ""))
	}
	for _, g := range s.Grants() {
		if g.Scope == approval.Always {
			f := fact(store.Remembered, string(store.Remembered), g.Rule.String(), g.Path, "")
			f.Key, f.Time, f.Method, f.By = g.ID, g.Created, g.Method, g.By
			if !g.Allow {
				f.Verdict = record.Deny
			}
			facts = append(facts, f)
		}
	}
	return facts
}

// event does not wait for the log, which keeps the order.
func (s *Sandbox) event(r record.Record) {
	if r.Verdict = record.Allow; !s.isUnlisted() {
		s.fleet.Log.Event(s.ID(), r)
	}
}

// recordStart is called before the agent is told to run p.
func (s *Sandbox) recordStart(p program) {
	s.life.exited.Store(false)
	start := record.Record{Kind: record.Start, Reason: "created", Detail: "in " + s.Mode().String() + " mode"}
	if s.is(restarting) {
		start.Reason = "restarted"
	}
	s.event(start)
	for _, c := range []*agentproto.Command{p.first, p.last} {
		if c != nil {
			s.event(record.Record{Kind: record.Command, Reason: record.MainCommand, Detail: s.mask(record.CommandLine(c.Args), nil)})
		}
	}
}

// RecordCommand logs a command that someone is about to run in the sandbox, with variables
// that have these values. Past a rate, commands are only counted, in the next one's record.
func (s *Sandbox) RecordCommand(line string, values []string, by string) {
	if !s.life.rate.Allow() {
		s.life.skipped.Add(1)
		return
	}
	r := record.Record{Kind: record.Command, Reason: "exec", Detail: s.mask(line, values), By: by}
	if skipped := s.life.skipped.Swap(0); skipped > 0 {
		r.Count = skipped + 1
	}
	s.event(r)
}

// mask keeps the sandbox's secrets out of a command, and so the values of variables that may be some.
func (s *Sandbox) mask(line string, values []string) string {
	stored := s.Stored()
	known := slices.Concat(values, slices.Collect(maps.Values(stored.Spec.Config.Environment)), slices.Collect(maps.Values(stored.Manifests.Environment)),
		slices.Collect(maps.Values(stored.Spec.Asked.Env)))
	known = slices.DeleteFunc(known, func(v string) bool { return len(v) < minMasked || v[0] == '/' })
	for _, v := range secret.Pack(stored.Spec.Config.Secrets) {
		known = append(known, v.Reveal())
	}
	return record.MaskCommand(line, known)
}

// RecordExit logs how the sandbox's run has ended, unless that is logged already.
func (s *Sandbox) RecordExit(exit store.Exit) {
	if s.life.exited.Swap(true) {
		return
	}
	r := record.Record{Kind: record.Exit, Reason: "exited", ExitCode: &exit.Code, Detail: fmt.Sprint("code ", exit.Code)}
	if exit.OutOfMemory {
		r.Reason = "out_of_memory"
	}
	if exit.Cause != "" {
		r.Reason, r.Detail = exit.Cause, r.Detail+"; "+exit.Detail
	}
	s.event(r)
}
