// Package kubetest is a small Kubernetes API server on the loopback, for tests and benchmarks.
// It has one namespace, with pods, claims, events, watches, exec and logs, and a kubelet that
// runs no program.
package kubetest

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"sallyport/internal/wait"
)

// Namespace is the only one.
const Namespace = "sandboxes"

// Token is the one credential that the server accepts.
const Token = "made-up-token"

// The resources.
const (
	Pods   = "pods"
	Claims = "persistentvolumeclaims"
	Events = "events"
)

// Hooks change what a Server does. Each may be nil, and is called for many requests at once.
type Hooks struct {
	// Intercept sees each request first, and reports whether it has answered.
	Intercept func(w http.ResponseWriter, r *http.Request) bool
	// Admit changes a pod before it is stored.
	Admit func(*corev1.Pod)
	// Start takes the kubelet's place for a new pod. Without it, the pod runs at once.
	Start func(name string)
	// End takes the kubelet's place for a pod that is being deleted. Without it, the pod goes at once.
	End func(name string)
	// Exec runs a command, and returns its exit code. Without it, every command succeeds.
	Exec func(Exec) int
	// Log answers a request for a container's log. Without it, the log is empty.
	Log func(w http.ResponseWriter, r *http.Request)
}

// Server is the API server.
type Server struct {
	http  *httptest.Server
	hooks atomic.Pointer[Hooks]
	life  context.Context
	end   context.CancelFunc

	mu       sync.Mutex
	objects  map[key]metav1.Object
	history  []change // the one at index i made version i+firstVersion+1
	changed  wait.Broadcast
	held     bool // see HoldWatches
	cuts     int  // see CutWatches
	requests []string
}

type key struct{ resource, name string }

// New starts a Server that lasts for the test.
func New(t testing.TB) *Server {
	s := Start()
	t.Cleanup(s.Close)
	return s
}

// Start starts a Server, which the caller closes.
func Start() *Server {
	s := &Server{objects: map[key]metav1.Object{}}
	s.life, s.end = context.WithCancel(context.Background())
	s.hooks.Store(&Hooks{})
	const base = "/api/v1/namespaces/" + Namespace + "/{resource}"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+base, s.serveList)
	mux.HandleFunc("POST "+base, s.serveCreate)
	mux.HandleFunc("GET "+base+"/{name}", s.serveGet)
	mux.HandleFunc("PATCH "+base+"/{name}", s.servePatch)
	mux.HandleFunc("DELETE "+base+"/{name}", s.serveDelete)
	mux.HandleFunc("GET "+base+"/{name}/exec", s.serveExec)
	mux.HandleFunc("GET "+base+"/{name}/log", func(w http.ResponseWriter, r *http.Request) {
		if log := s.hooks.Load().Log; log != nil {
			log(w, r)
		}
	})
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.RequestURI())
		s.mu.Unlock()
		if r.Header.Get("Authorization") != "Bearer "+Token {
			Fail(w, apierrors.NewUnauthorized("Unauthorized"))
		} else if intercept := s.hooks.Load().Intercept; intercept == nil || !intercept(w, r) {
			mux.ServeHTTP(w, r)
		}
	}))
	s.http.EnableHTTP2, s.http.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.http.StartTLS()
	return s
}

// Close ends every request and stops the server.
func (s *Server) Close() {
	s.end()
	s.http.CloseClientConnections()
	s.http.Close()
}

// SetHooks replaces all hooks.
func (s *Server) SetHooks(h Hooks) { s.hooks.Store(&h) }

// Config returns what a client needs.
func (s *Server) Config() *rest.Config {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.http.Certificate().Raw})
	return &rest.Config{Host: s.http.URL, BearerToken: Token, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
}

// Requests returns the method and the path of each request so far.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Fail answers a request as the API server does when it refuses one.
func Fail(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	reply(w, int(status.Code), status)
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(encode(body))
}

func encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprint("kubetest: ", err))
	}
	return data
}
