package kubetest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Add stores a new object, as another client would. It reports whether its name was free.
func (s *Server) Add(resource string, o metav1.Object) bool {
	_, added := s.add(resource, o)
	return added
}

func (s *Server) add(resource string, o metav1.Object) (stored json.RawMessage, added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[key{resource, o.GetName()}] != nil {
		return nil, false
	}
	o.SetUID(types.UID(rand.Text()))
	o.SetCreationTimestamp(metav1.Now())
	s.objects[key{resource, o.GetName()}] = o
	return s.publishLocked(resource, "ADDED", o), true
}

// Names returns those of a resource's objects, sorted.
func (s *Server) Names(resource string) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for k := range s.objects {
		if k.resource == resource {
			names = append(names, k.name)
		}
	}
	slices.Sort(names)
	return names
}

// Pod returns a copy of a pod, or nil.
func (s *Server) Pod(name string) *corev1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, _ := s.objects[key{Pods, name}].(*corev1.Pod)
	return p.DeepCopy()
}

// EditPod changes a pod, if there is one.
func (s *Server) EditPod(name string, edit func(*corev1.Pod)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p, found := s.objects[key{Pods, name}].(*corev1.Pod); found {
		edit(p)
		s.publishLocked(Pods, "MODIFIED", p)
	}
}

// Remove takes an object away at once.
func (s *Server) Remove(resource, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.objects[key{resource, name}]; o != nil {
		delete(s.objects, key{resource, name})
		s.publishLocked(resource, "DELETED", o)
	}
}

// Run gives a pod the status of one whose containers run.
func (s *Server) Run(name string) {
	s.EditPod(name, func(p *corev1.Pod) {
		running := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
			for _, c := range containers {
				state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
				statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state})
			}
			return statuses
		}
		p.Spec.NodeName = "node1"
		p.Status = corev1.PodStatus{
			Phase: corev1.PodRunning, InitContainerStatuses: running(p.Spec.InitContainers), ContainerStatuses: running(p.Spec.Containers),
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}, {Type: corev1.ContainersReady, Status: corev1.ConditionTrue}},
		}
	})
}

// Tell adds an event about a pod.
func (s *Server) Tell(name string, e corev1.Event) {
	if p := s.Pod(name); p != nil {
		e.Name, e.InvolvedObject.UID = rand.Text(), p.UID
		s.Add(Events, &e)
	}
}

func keyOf(r *http.Request) key { return key{r.PathValue("resource"), r.PathValue("name")} }

func notFound(k key) *apierrors.StatusError {
	return apierrors.NewNotFound(corev1.Resource(k.resource), k.name)
}

func (s *Server) serveGet(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.objects[keyOf(r)]; o != nil {
		reply(w, http.StatusOK, o)
	} else {
		Fail(w, notFound(keyOf(r)))
	}
}

func (s *Server) serveCreate(w http.ResponseWriter, r *http.Request) {
	resource, hooks := r.PathValue("resource"), s.hooks.Load()
	var o metav1.Object = new(corev1.Pod)
	if resource == Claims {
		o = new(corev1.PersistentVolumeClaim)
	}
	if err := json.NewDecoder(r.Body).Decode(o); err != nil {
		Fail(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	p, isPod := o.(*corev1.Pod)
	if isPod && hooks.Admit != nil {
		hooks.Admit(p)
	}
	name := o.GetName()
	stored, added := s.add(resource, o)
	switch {
	case !added:
		Fail(w, apierrors.NewAlreadyExists(corev1.Resource(resource), name))
		return
	case isPod && hooks.Start != nil:
		hooks.Start(name)
	case isPod:
		s.Run(name)
	}
	reply(w, http.StatusCreated, stored)
}

// servePatch can change only labels.
func (s *Server) servePatch(w http.ResponseWriter, r *http.Request) {
	var patch struct{ Metadata metav1.ObjectMeta }
	err := json.NewDecoder(r.Body).Decode(&patch)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch o := s.objects[keyOf(r)]; {
	case err != nil:
		Fail(w, apierrors.NewBadRequest(err.Error()))
	case o == nil:
		Fail(w, notFound(keyOf(r)))
	case patch.Metadata.UID != "" && patch.Metadata.UID != o.GetUID():
		Fail(w, otherUID(keyOf(r)))
	default:
		maps.Copy(o.GetLabels(), patch.Metadata.Labels)
		maps.DeleteFunc(o.GetLabels(), func(_, value string) bool { return value == "" })
		reply(w, http.StatusOK, s.publishLocked(keyOf(r).resource, "MODIFIED", o))
	}
}

func otherUID(k key) *apierrors.StatusError {
	return apierrors.NewConflict(corev1.Resource(k.resource), k.name, errors.New("the object has another uid"))
}

func (s *Server) serveDelete(w http.ResponseWriter, r *http.Request) {
	var options metav1.DeleteOptions
	_ = json.NewDecoder(r.Body).Decode(&options) // there may be none
	k := keyOf(r)
	stored, graceful, err := s.beginDeletion(k, options)
	switch end := s.hooks.Load().End; {
	case err != nil:
		Fail(w, err)
		return
	case graceful && end != nil:
		end(k.name)
	default:
		s.Remove(k.resource, k.name)
	}
	reply(w, http.StatusOK, stored)
}

func (s *Server) beginDeletion(k key, options metav1.DeleteOptions) (stored json.RawMessage, graceful bool, err *apierrors.StatusError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.objects[k]
	if o == nil {
		return nil, false, notFound(k)
	}
	if c := options.Preconditions; c != nil && c.UID != nil && *c.UID != o.GetUID() {
		return nil, false, otherUID(k)
	}
	grace := options.GracePeriodSeconds
	if p, isPod := o.(*corev1.Pod); isPod {
		finished := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
		graceful = p.Spec.NodeName != "" && !finished && (grace == nil || *grace > 0)
	}
	o.SetDeletionTimestamp(&metav1.Time{Time: time.Now()})
	return s.publishLocked(k.resource, "MODIFIED", o), graceful, nil
}

func (s *Server) versionLocked() string { return strconv.Itoa(firstVersion + len(s.history)) }
