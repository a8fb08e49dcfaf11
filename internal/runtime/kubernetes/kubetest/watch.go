package kubetest

import (
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const firstVersion = 100

type change struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`

	resource string
	labels   labels.Set
	about    string // the uid of an event's object
}

func (s *Server) publishLocked(resource, kind string, o metav1.Object) json.RawMessage {
	o.SetResourceVersion(strconv.Itoa(firstVersion + len(s.history) + 1))
	c := change{Type: kind, Object: encode(o), resource: resource, labels: maps.Clone(o.GetLabels())}
	if e, isEvent := o.(*corev1.Event); isEvent {
		c.about = string(e.InvolvedObject.UID)
	}
	s.history = append(s.history, c)
	s.changed.Notify()
	return c.Object
}

// HoldWatches keeps the watches of pods and claims silent, as a lagging server does, until release is called.
func (s *Server) HoldWatches() (release func()) {
	hold := func(held bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held = held
		s.changed.Notify()
	}
	hold(true)
	return func() { hold(false) }
}

// CutWatches ends each open watch as one that has fallen too far behind. What was held is lost.
func (s *Server) CutWatches() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cuts, s.held = s.cuts+1, false
	s.changed.Notify()
}

func (s *Server) serveList(w http.ResponseWriter, r *http.Request) {
	selector, err := labels.Parse(r.FormValue("labelSelector"))
	if err != nil {
		Fail(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	if r.FormValue("watch") == "true" {
		s.serveWatch(w, r, selector)
		return
	}
	var list struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	s.mu.Lock()
	list.Metadata.ResourceVersion = s.versionLocked()
	for k, o := range s.objects {
		if k.resource == r.PathValue("resource") && selector.Matches(labels.Set(o.GetLabels())) {
			list.Items = append(list.Items, encode(o))
		}
	}
	s.mu.Unlock()
	reply(w, http.StatusOK, list)
}

func (s *Server) serveWatch(w http.ResponseWriter, r *http.Request, selector labels.Selector) {
	resource, about := r.PathValue("resource"), strings.TrimPrefix(r.FormValue("fieldSelector"), "involvedObject.uid=")
	version, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	s.mu.Lock()
	cuts := s.cuts
	s.mu.Unlock()
	out := json.NewEncoder(w)
	for next := max(version-firstVersion, 0); ; {
		s.mu.Lock()
		changed, news, cut := s.changed.Next(), s.history[next:], s.cuts != cuts
		if s.held && resource != Events {
			news = nil
		}
		s.mu.Unlock()
		if cut {
			_ = out.Encode(change{Type: "ERROR", Object: encode(apierrors.NewResourceExpired("too old resource version").ErrStatus)})
			return
		}
		next += len(news)
		for _, c := range news {
			if c.resource == resource && c.about == about && selector.Matches(c.labels) {
				_ = out.Encode(c)
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
