package egress_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/proxyconf"
)

const (
	appURL   = api + "/acme/app.git"
	pushType = "Content-Type: application/x-git-receive-pack-request"
)

// pushOf returns a push that points ref at an id, with an empty pack.
func pushOf(ref, capabilities string, options ...string) string {
	packet := func(line string) string { return fmt.Sprintf("%04x%s0000", len(line)+4, line) }
	const header = "PACK\x00\x00\x00\x02\x00\x00\x00\x00"
	text := packet(strings.Repeat("0", 40) + " " + strings.Repeat("1", 40) + " " + ref + "\x00 " + capabilities)
	for _, option := range options {
		text += packet(option)
	}
	sum := sha1.Sum([]byte(header))
	return text + header + string(sum[:])
}

// forge gives host an entry, and an origin that repeats each body in hexadecimal.
func (r *inspectRig) forge(terms ...allowlist.PushTerm) {
	r.serve(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		fmt.Fprintf(w, "%s%x", req.Header.Get("Content-Encoding"), body)
	})
	r.allowPushes(terms...)
}

func (r *inspectRig) allowPushes(terms ...allowlist.PushTerm) {
	r.network.Git = []allowlist.GitRule{{Repo: must(allowlist.ParseRepo(host + "/acme/app")), Push: terms}}
	r.enforce()
}

// post returns the status and the body of the reply.
func (r *inspectRig) post(path, body string, headers ...string) string {
	r.Helper()
	resp := r.send("POST "+appURL+path, io.MultiReader(strings.NewReader(body)), headers...) // of unknown length
	return fmt.Sprintf("%d %s", resp.StatusCode, must(io.ReadAll(resp.Body)))
}

func TestForgeGetsOnlyThePushThatWasJudged(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.forge("dev")
		good := pushOf("refs/heads/dev", "report-status")
		for _, c := range []struct{ path, body, header, want string }{
			{"", pushOf("refs/heads/main", "report-status"), pushType, "200 000eunpack ok\n0061ng refs/heads/main Sallyport: refs/heads/main is not"},
			{"", pushOf("refs/heads/main", "report-status-v2 side-band-64k"), pushType, "\x01000eunpack ok\n"},
			{"", pushOf("refs/heads/main", ""), pushType, "403 Sallyport refused"},
			{"", pushOf("refs/heads/dev", "report-status push-options", "repo.private=false"), pushType, "ng refs/heads/dev Sallyport: push options"},
			{"", good + "more", pushType, "ng refs/heads/dev Sallyport: the request cannot be read"},
			{"", "0000" + good, pushType, "403 Sallyport refused"},
			{"", good, "Content-Type: multipart/form-data", "Reason: git_unreadable"},
			{"?service=x", good, pushType, "Reason: git_unreadable"},
		} {
			if got := r.post("/git-receive-pack"+c.path, c.body, c.header); !strings.Contains(got, c.want) || len(r.seen) > 0 {
				r.Fatalf("%q: got %q and the origin saw %d, want %q", c.body, got, len(r.seen), c.want)
			}
		}
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(w, good)
		_ = w.Close()
		got := r.post("/git-receive-pack", zipped.String(), pushType, "Content-Encoding: gzip", "Expect: 100-continue", "Authorization: Bearer $KEY")
		if got != fmt.Sprintf("200 %x", good) {
			r.Errorf("the origin got %s", got)
		}
		r.wantHeader("Authorization", "Bearer "+realKey)
	})
}

func TestLFSBatchCanOnlyDownload(t *testing.T) {
	eachInspected(t, onlyHTTP1, func(r *inspectRig) {
		r.forge("**")
		for body, want := range map[string]string{
			`{"operation":"upload"}`:                              `403 {"message":"Sallyport: LFS uploads are closed`,
			`{"operation":"download","Operation":"upload"}`:       "403",
			`{"operation":"upload","operation":"download","x":1}`: fmt.Sprintf("200 %x", `{"operation":"download"}`),
		} {
			if got := r.post("/info/lfs/objects/batch", body, "Content-Type: application/vnd.git-lfs+json; charset=utf-8"); !strings.HasPrefix(got, want) {
				r.Errorf("%s: got %s, want %s", body, got, want)
			}
		}
	})
}

func TestPushUnderWayIsCutWhenItsForgeGetsAnEntry(t *testing.T) {
	eachInspected(t, onlyHTTP2, func(r *inspectRig) {
		r.serve(hang)
		body, rest := io.Pipe()
		defer rest.Close()
		resp := r.send("POST "+appURL+"/git-receive-pack", body, pushType)
		wantRead(r, resp.Body, "open\n")
		r.allowPushes("dev")
		r.wantCut(resp.Body)
	})
}

// held sends a push, waits for its prompt, and has settle end the hold. It returns the reply.
func (r *inspectRig) held(push string, settle func(approval.Prompt)) string {
	r.Gate.Board.SetHold(et.Patience)
	before := len(r.seen)
	go func() {
		for ; r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			for _, p := range r.Gate.Board.Pending() {
				if p.Waiting == 0 {
					continue
				}
				if len(r.seen) != before {
					r.Error("the origin heard of it before the answer")
				}
				r.Gate.Board.SetHold(0)
				settle(p)
				return
			}
		}
	}()
	return r.post("/git-receive-pack", push, pushType)
}

func TestYesCoversOnlyThePushThatWasShown(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.forge(allowlist.PushAsk)
		board, push := r.Gate.Board, pushOf("refs/heads/dev", "report-status")
		want := func(got, want string) {
			r.Helper()
			if !strings.Contains(got, want) {
				r.Fatalf("got %q, want %q", got, want)
			}
		}
		send := func(push string) string { return r.post("/git-receive-pack", push, pushType) }
		sent := fmt.Sprintf("200 %x", push)

		want(send(push), "prompts are off")
		r.network.Prompt = true
		r.enforce()

		// A yes that nobody waits for is kept for the same bytes alone, and is good once.
		want(send(push), "nobody was there")
		board.AnswerReview(board.Pending()[0].Review, true, "")
		const header = "PACK\x00\x00\x00\x02\x00\x00\x00\x01\x30\x78\x9c\x03\x00\x00\x00\x00\x01" // one empty file
		sum := sha1.Sum([]byte(header))
		want(send(push[:strings.Index(push, "PACK")]+header+string(sum[:])), "nobody was there")
		want(send(pushOf("refs/heads/main", "report-status")), "nobody was there")
		want(send(push), sent)
		want(send(push), "nobody was there")

		want(r.held(push, func(p approval.Prompt) { board.AnswerReview(p.Review, true, "") }), sent)
		want(r.held(push, func(p approval.Prompt) { board.AnswerReview(p.Review, false, "not\nyet") }), `ng refs/heads/dev Sallyport: the user denied it: not\nyet`)
		want(r.held(push, func(approval.Prompt) { r.allowPushes("other") }), "is not among the refs")
		r.allowPushes(allowlist.PushAsk)
		want(r.held(push, func(approval.Prompt) { r.allowPushes("dev") }), sent)
		if len(r.seen) != 3 {
			r.Errorf("the origin saw %d pushes", len(r.seen))
		}
	})
}

func TestYesThatMetA401IsGoodOnceMore(t *testing.T) {
	eachInspected(t, onlyHTTP1, func(r *inspectRig) {
		r.network.Prompt = true
		r.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
		r.allowPushes(allowlist.PushAsk)
		push := pushOf("refs/heads/dev", "report-status")
		got := []string{
			r.held(push, func(p approval.Prompt) { r.Gate.Board.AnswerReview(p.Review, true, "") }),
			r.post("/git-receive-pack", pushOf("refs/heads/main", "report-status"), pushType),
			r.post("/git-receive-pack", push, pushType),
			r.post("/git-receive-pack", push, pushType),
		}
		if !slices.EqualFunc(got, []string{"401", "nobody was there", "401", "nobody was there"}, strings.Contains) {
			r.Errorf("got %q", got)
		}
	})
}

// A push has its memory for as long as the forge, or the client, takes.
func TestPushKeepsItsPlaceUntilItEnds(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		const places = 4
		r.serve(hang)
		r.allowPushes("dev")
		start := func() (*http.Response, error) {
			return r.client.Post(appURL+"/git-receive-pack", strings.TrimPrefix(pushType, "Content-Type: "), strings.NewReader(pushOf("refs/heads/dev", "")))
		}
		var one io.Closer
		for range places {
			one = must(start()).Body
			defer one.Close()
		}
		last := make(chan error, 1)
		go func() {
			resp, err := start()
			if err == nil {
				err = resp.Body.Close()
			}
			last <- err
		}()
		if time.Sleep(200 * time.Millisecond); len(r.seen) != places {
			r.Fatalf("%d pushes are under way", len(r.seen))
		}
		_ = one.Close()
		if err := receive(r, last); err != nil {
			r.Error(err)
		}
	})
}

func TestPushCountsOnceAgainstAnUploadLimitAndCarriesOnAfterAPause(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.network.Prompt, r.network.Uploads.Total = true, uploadLimit
		r.serve(func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, must(io.Copy(io.Discard, req.Body))) })
		r.allowPushes(allowlist.PushAsk)
		r.leaseAll()
		board := r.Gate.Board
		board.SetHold(time.Minute)
		sent := func() int64 { accounts, _ := r.Gate.Uploads.Sent(); return accounts[proxyconf.Total] }

		const overhead = 4 << 10
		push := strings.Repeat("0034shallow "+strings.Repeat("1", 40), 2000) + pushOf("refs/heads/dev", "report-status")
		reply := make(chan string, 1)
		go func() { reply <- r.post("/git-receive-pack", push, pushType) }()
		r.awaitHeld(1)
		r.wantSent(sent(), 0, overhead)
		board.AnswerReview(board.Pending()[0].Review, true, "")

		et.Eventually(r, "it pauses at the limit", func() bool {
			pending := board.Pending()
			return len(pending) == 1 && pending[0].Details.Upload != nil
		})
		r.inspection.Uploads = map[string]proxyconf.UploadAccount{proxyconf.Total: {RaisedFrom: uploadLimit, RaisedTo: 2 * uploadLimit}}
		r.enforce()
		if got := receive(r, reply); got != fmt.Sprint("200 ", len(push)) {
			r.Errorf("got %q", got)
		}
		r.wantSent(sent(), int64(len(push)), int64(len(push))+overhead)
	})
}
