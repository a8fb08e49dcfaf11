package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"sallyport/internal/home"
	"sallyport/internal/runtime"
	"sallyport/internal/wait"
)

// record is what the home keeps of an instance, from before its first pod until its removal. Its JSON
// is stored. Losing it loses no file: the cluster's labels say whose a pod or a claim is.
type record struct {
	Endpoint string    `json:"endpoint"`
	ID       string    `json:"id"`
	Image    string    `json:"image"`
	Created  time.Time `json:"created"`
	// Used is set before the mark is taken from the pod and the claim.
	Used     bool `json:"used,omitempty"`
	Unlinked bool `json:"unlinked,omitempty"`
	// Exit is how the pod ExitOf ended, or else the last one, if that has gone.
	Exit   *runtime.Exit `json:"exit,omitempty"`
	ExitOf types.UID     `json:"exit_of,omitempty"`
	// Stopping is the pod that Stop was last about to delete.
	Stopping types.UID `json:"stopping,omitempty"`

	// These are the plan's, for a pod that reads the workspace.
	Pod        runtime.Pod `json:"pod,omitzero"`
	ProxyImage string      `json:"proxy_image,omitempty"`
	// Keeps means that the workspace is on a claim.
	Keeps bool `json:"keeps,omitempty"`
}

func (rec record) hasOwnClaim() bool { return rec.Keeps && rec.Pod.Workspace.Size > 0 }

// records holds those of one endpoint, each in a file.
type records struct {
	dir, endpoint string
	writing       wait.KeyedMutex // by instance

	mu   sync.Mutex
	kept map[string]record // by instance
}

func (s *records) open(homeDir, endpoint string) {
	s.dir, s.endpoint, s.kept = filepath.Join(homeDir, "pods"), endpoint, map[string]record{}
}

func (s *records) path(instance string) string { return filepath.Join(s.dir, instance+".json") }

func (s *records) load() error {
	files, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read the records of pods: %w", err)
	}
	for _, file := range files {
		instance, ours := strings.CutSuffix(file.Name(), ".json")
		if !ours {
			continue
		}
		data, err := os.ReadFile(s.path(instance))
		if err != nil {
			return fmt.Errorf("cannot read the records of pods: %w", err)
		}
		var rec record
		if err := json.Unmarshal(data, &rec); err != nil {
			slog.Warn("the record of a pod is damaged", "path", s.path(instance), "error", err)
			rec = record{Endpoint: s.endpoint, Used: true} // so that its sandbox is not taken for gone
		}
		if rec.Endpoint == s.endpoint {
			s.set(instance, rec)
		}
	}
	return nil
}

func (s *records) get(instance string) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rec, known := s.kept[instance]
	return rec, known
}

func (s *records) all() map[string]record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.kept)
}

func (s *records) set(instance string, rec record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept[instance] = rec
}

// put makes a record, or replaces one.
func (s *records) put(instance string, rec record) error {
	defer s.lock(instance)()
	rec.Endpoint = s.endpoint
	return s.write(instance, rec)
}

// edit changes a record, if there is one. A full disk must not keep a sandbox from stopping, so
// the change then lasts only as long as this launcher.
func (s *records) edit(instance string, change func(*record)) {
	defer s.lock(instance)()
	before, known := s.get(instance)
	after := before
	if change(&after); !known || reflect.DeepEqual(before, after) {
		return
	}
	if err := s.write(instance, after); err != nil {
		slog.Warn("a later launcher may not know how a pod ended", "instance", instance, "error", err)
	}
}

func (s *records) write(instance string, rec record) error {
	s.set(instance, rec)
	data, err := json.Marshal(rec)
	if err == nil {
		err = os.MkdirAll(s.dir, 0o700)
	}
	if err == nil {
		err = home.WriteFile(s.path(instance), data)
	}
	if err != nil {
		return fmt.Errorf("cannot write the record of a pod: %w", err)
	}
	return nil
}

// remove leaves the record of another endpoint, where its sandbox still is.
func (s *records) remove(instance string) error {
	defer s.lock(instance)()
	if _, known := s.get(instance); !known {
		return nil
	}
	if err := os.Remove(s.path(instance)); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("cannot remove the record of a pod: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.kept, instance)
	return nil
}

func (s *records) lock(instance string) (unlock func()) {
	unlock, _ = s.writing.Lock(context.Background(), instance) // which fails only with its context
	return unlock
}
