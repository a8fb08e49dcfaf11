package sandbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/inbox"
	"sallyport/internal/proxyconf"
	"sallyport/internal/runtime"
	st "sallyport/internal/sandbox/sandboxtest"
)

const (
	uploadLimit = 256 << 10
	leaseSlice  = uploadLimit / 16
	// slack is for the names of a few connections, and for an echo that a cut overtakes.
	slack = 9 << 10
)

func limitedSandbox(s st.Scene) *st.Instance {
	wanted := s.Spec(st.Listed)
	wanted.Config.Network.Uploads.Total = uploadLimit
	return s.Create("a", wanted)
}

func reloadUploads(s st.Scene, limits proxyconf.UploadLimits) {
	s.Helper()
	n := s.Get("a").Stored().Spec.Config.Network
	n.Uploads = limits
	_, err := s.Get("a").Reload(config.Policy{Network: n}, "", st.Tester)
	s.OK(err)
}

func wantUploaded(s st.Scene, got, least, most int) {
	s.Helper()
	if got < least || got > most {
		s.Errorf("%d bytes got out, want %d to %d", got, least, most)
	}
}

func awaitNewSidecar(s st.Scene, box *st.Instance, old *st.Sidecar) {
	et.Eventually(s, "a new sidecar has its policy", func() bool {
		now := box.Sidecar()
		return now != nil && now != old && now.Proxy.Gate.Uploads.Active()
	})
}

func TestUploadLimitOutlastsEveryRestart(t *testing.T) {
	for name, c := range map[string]struct {
		forfeit int
		happen  func(st.Scene, *st.Instance)
	}{
		"the daemon restarts": {0, func(s st.Scene, _ *st.Instance) { s.Restart("a") }},
		"the sandbox restarts": {0, func(s st.Scene, box *st.Instance) {
			box.Stop(runtime.Exit{}, "")
			s.AwaitState("a", api.StateStopped)
			s.Restart()
			s.OK(s.Start("a"))
		}},
		"the limit is taken away and put back": {0, func(s st.Scene, _ *st.Instance) {
			reloadUploads(s, proxyconf.UploadLimits{})
			reloadUploads(s, proxyconf.UploadLimits{Total: uploadLimit})
		}},
		"the log is trimmed": {0, func(s st.Scene, _ *st.Instance) {
			s.Get("a").Flush()
			s.OK(s.Fleet.Log.Trim(context.Background(), 0, 0, time.Now().Add(time.Hour)))
			s.Restart("a")
		}},
		"the sidecar is killed": {leaseSlice, func(s st.Scene, box *st.Instance) {
			old := box.Sidecar()
			box.KillSidecar()
			awaitNewSidecar(s, box, old)
		}},
		"the sidecar is killed while the daemon is away": {leaseSlice, func(s st.Scene, box *st.Instance) {
			s.Close()
			old := box.Sidecar()
			box.KillSidecar()
			s.Open()
			awaitNewSidecar(s, box, old)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := st.NewScene(t)
			box := limitedSandbox(s)
			sent := box.Connect(st.Listed).Upload(uploadLimit / 2)
			wantUploaded(s, sent, uploadLimit/2, uploadLimit/2)
			c.happen(s, box)
			sent += box.Connect(st.Listed).Upload(uploadLimit)
			wantUploaded(s, sent, uploadLimit-c.forfeit-slack, uploadLimit)
		})
	}
}

func TestUploadWaitsForALeaseThatIsStored(t *testing.T) {
	for name, hinder := range map[string]func(st.Scene) (mend func()){
		"the daemon is away": func(s st.Scene) func() { s.Close(); return s.Open },
		"the disk is full":   func(s st.Scene) func() { return s.FailWrites(s.Fleet.Home.State(), "sandboxes") },
	} {
		t.Run(name, func(t *testing.T) {
			s := st.NewScene(t)
			box := limitedSandbox(s)
			conn := s.Dial(box, st.Listed)
			leased := s.Get("a").Stored().Uploads[proxyconf.Total].Leased
			mend, sent := hinder(s), make(chan int)
			go func() { sent <- conn.Upload(4 * leaseSlice) }()
			et.Eventually(t, "it has used just its lease", func() bool {
				used, _ := box.Sidecar().Proxy.Gate.Uploads.Sent()
				return used[proxyconf.Total] == leased
			})
			wantUploaded(s, len(s.Runtime.Origin.Received()), 0, int(leased))
			mend()
			wantUploaded(s, <-sent, 4*leaseSlice, 4*leaseSlice)
		})
	}
}

func TestReloadChangesAnUploadLimitAndKeepsItsCount(t *testing.T) {
	s := st.NewScene(t)
	box := limitedSandbox(s)
	sent := box.Connect(st.Listed).Upload(uploadLimit / 2)
	reloadUploads(s, proxyconf.UploadLimits{Total: uploadLimit / 4})
	s.WantReach(st.Listed, false, box)
	reloadUploads(s, proxyconf.UploadLimits{Total: 2 * uploadLimit})
	sent += box.Connect(st.Listed).Upload(2 * uploadLimit)
	wantUploaded(s, sent, 2*uploadLimit-slack, 2*uploadLimit)
	et.Eventually(t, "the API has the count", func() bool {
		return s.Get("a").UploadLimits()[0] == api.UploadLimit{Limit: 2 * uploadLimit, Sent: 2 * uploadLimit}
	})
	reloadUploads(s, proxyconf.UploadLimits{Total: 2 * uploadLimit, Hosts: []proxyconf.HostLimit{{Host: s.Rule(st.Listed), Limit: proxyconf.NoLimit}}})
	s.WantReach(st.Listed, true, box)
}

func TestRaiseAddsOnlyWhatWasShownAndOnlyOnce(t *testing.T) {
	s := st.NewScene(t)
	box := limitedSandbox(s)
	sent := box.Connect(st.Listed).Upload(2 * uploadLimit)
	shown := api.UploadReview{Limit: uploadLimit, Sent: uploadLimit, More: uploadLimit}
	for _, lie := range []api.UploadReview{{Limit: uploadLimit, More: 1}, {Limit: 1, More: uploadLimit}, {Rule: "other.test"}} {
		s.WantError(s.Get("a").RaiseUploadLimit(lie), errkind.Conflict)
	}
	s.OK(s.Get("a").RaiseUploadLimit(shown))
	s.WantError(s.Get("a").RaiseUploadLimit(shown), errkind.Conflict)
	s.Restart("a")
	sent += box.Connect(st.Listed).Upload(2 * uploadLimit)
	wantUploaded(s, sent, 2*(uploadLimit-slack), 2*uploadLimit)
}

func TestOpenModeForwardsNoPacketsUnderAnUploadLimit(t *testing.T) {
	s := st.NewScene(t)
	box := limitedSandbox(s)
	s.OK(s.Get("a").SetMode(allowlist.Open, st.Tester))
	for _, total := range []int64{uploadLimit, proxyconf.NoLimit, uploadLimit} {
		reloadUploads(s, proxyconf.UploadLimits{Total: total})
		if want := total == proxyconf.NoLimit; box.Plan().Forward != want {
			t.Errorf("with a limit of %d the sidecar forwards: %t", total, !want)
		}
	}
}

func TestPromptThatADNSQuestionRaisesCanBeAnswered(t *testing.T) {
	s := st.NewScene(t)
	box := limitedSandbox(s)
	reloadUploads(s, proxyconf.UploadLimits{Total: 1 << 10})
	s.Attend()
	gate, paid := box.Sidecar().Proxy.Gate, make(chan bool, 1)
	go func() {
		all := true
		for range 20 {
			all = gate.PayForLookup(strings.Repeat("n", 60)+".listed.test", "TXT") && all
		}
		paid <- all
	}()
	et.Eventually(t, "there is a prompt", func() bool { return len(s.Inbox.Prompts()) == 1 })
	s.OK(s.Inbox.Answer(s.Inbox.Prompts()[0].ID, inbox.Answer{Allow: true, By: st.Tester}))
	if !<-paid {
		t.Error("a question was refused after the yes")
	}
}
