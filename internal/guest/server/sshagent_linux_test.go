package server

import (
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"sallyport/internal/agentclient"
)

func TestSSHConnectionOutlivesDeadOffers(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "s")
	check(os.WriteFile(path, nil, 0o600)) // as an earlier run leaves it
	socket := newSSHSocket(path)
	httpServer := httptest.NewServer(format.Handler(socket.serveOffer))
	defer httpServer.Close()
	offer := func() agentclient.SSHOffer {
		o, err := agentclient.NewClient(httpServer.Client().Transport, httpServer.URL, "").OfferSSHAgent(t.Context())
		check(err)
		t.Cleanup(func() { _ = o.Close() })
		return o
	}

	silent := offer()
	l, err := socket.listener()
	check(err)
	defer l.Close()
	if info, err := os.Stat(path); err != nil || info.Mode() != os.ModeSocket|0o666 {
		t.Fatalf("the socket is %v, %v", info, err)
	}
	program, err := net.Dial("unix", path)
	check(err)
	defer program.Close()
	_, err = io.WriteString(program, "question")
	check(err)
	check(program.(*net.UnixConn).CloseWrite())
	_, err = silent.Read(make([]byte, 1)) // it hears the knock, and never answers
	check(err)

	live := offer()
	check(live.Accept())
	if got, err := io.ReadAll(live); string(got) != "question" || err != nil {
		t.Fatalf("the launcher got %q, %v", got, err)
	}
	_, err = io.WriteString(live, "answer")
	check(err)
	check(live.CloseWrite())
	if got, err := io.ReadAll(program); string(got) != "answer" || err != nil {
		t.Fatalf("the program got %q, %v", got, err)
	}
}
