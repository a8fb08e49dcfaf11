package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"sallyport/internal/agentproto"
	"sallyport/internal/agentproto/wire"
	"sallyport/internal/guest/proc"
)

const maxRequest = 4 << 20 // more than exec takes in arguments and environment

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT "+wire.Prefix+"defaults", s.putDefaults)
	mux.HandleFunc("PUT "+wire.Prefix+"trust", s.putTrust)
	mux.HandleFunc("PUT "+wire.Prefix+"commands/{id}", s.putCommand)
	mux.HandleFunc("GET "+wire.Prefix+"commands/{id}", s.getCommand)
	mux.HandleFunc("GET "+wire.Prefix+"commands/{id}/attach", s.getAttach)
	mux.HandleFunc("GET "+wire.Prefix+"ports/{port}", getPort)
	mux.Handle("GET "+wire.Prefix+"ssh-agent", newSSHSocket(agentproto.SSHAgentSocket))
	s.commandRoutes(mux)
	s.fileRoutes(mux)
	return s.requireToken(mux)
}

func (s *server) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		digest := sha256.Sum256([]byte(token))
		if !ok || token == "" || subtle.ConstantTimeCompare(digest[:], s.TokenDigest[:]) != 1 {
			// A stranger may not keep the connection, even by withholding a body.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now())
			w.Header().Set("Connection", "close")
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, errors.New("the sandbox's agent needs its token"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *server) putDefaults(w http.ResponseWriter, r *http.Request) {
	var d agentproto.Defaults
	if decode(w, r, &d) {
		reply(w, s.configure(d))
	}
}

func (s *server) putCommand(w http.ResponseWriter, r *http.Request) {
	cmd := agentproto.Command{ID: r.PathValue("id")}
	if decode(w, r, &cmd) {
		reply(w, s.start(cmd))
	}
}

func (s *server) getCommand(w http.ResponseWriter, r *http.Request) {
	if c := s.find(r.PathValue("id")); c == nil || !c.process.Running() {
		fail(w, http.StatusGone, errors.New("it is not running"))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (s *server) getAttach(w http.ResponseWriter, r *http.Request) {
	c, client := s.find(r.PathValue("id")), r.Header.Get(wire.ClientHeader)
	switch {
	case c == nil:
		fail(w, http.StatusGone, errRetired)
	case client == "" || !wantsUpgrade(r):
		fail(w, http.StatusBadRequest, fmt.Errorf("attaching needs %s and an Upgrade to %s", wire.ClientHeader, wire.Protocol))
	default:
		err := c.attach(client, r.Header.Get(wire.ResumeHeader) != "", func() (net.Conn, error) { return upgrade(w) })
		if errors.Is(err, errRetired) {
			fail(w, http.StatusGone, err)
		} else if errors.Is(err, errReplaced) {
			fail(w, http.StatusConflict, err)
		}
	}
}

// decode reports whether it read the body into v. If not, it has replied.
func decode(w http.ResponseWriter, r *http.Request, v any) bool {
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest))
	body.DisallowUnknownFields() // a newer launcher's setting must not be ignored
	if err := body.Decode(v); err != nil {
		fail(w, http.StatusBadRequest, fmt.Errorf("reading the request: %w", err))
		return false
	}
	return true
}

func reply(w http.ResponseWriter, err error) {
	if err != nil {
		fail(w, http.StatusUnprocessableEntity, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func fail(w http.ResponseWriter, status int, err error) {
	f := wire.Failure{Message: err.Error()}
	if errors.Is(err, proc.ErrNotFound) {
		f.Code = agentproto.CodeNotFound
	} else if errors.Is(err, proc.ErrNotExecutable) {
		f.Code = agentproto.CodeNotExecutable
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(f) // nobody is left to tell
}

func wantsUpgrade(r *http.Request) bool { return r.Header.Get("Upgrade") == wire.Protocol }

// upgrade takes over the connection. The client sends nothing until it has this reply.
func upgrade(w http.ResponseWriter) (net.Conn, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	const switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + wire.Protocol + "\r\n\r\n"
	if _, err := io.WriteString(conn, switching); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
