package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sallyport/internal/wait"
)

// client-go's informer is not used. Its store cannot take the replies to our own requests, so a pod that
// was just made would seem to be missing. It tells when a watch fails but not when it has caught up
// again, which List must know, and after an outage it can pause for half a minute.

const (
	pageSize = "500"
	// watchLife is when the server is asked to end a watch. One that lasts much longer has died unnoticed.
	watchLife = 5 * time.Minute
	// maxWatchPause keeps the mirror from being far behind an API server that has come back.
	maxWatchPause = 2 * time.Second
)

// connect returns once the mirror has been filled, which the first call does.
func (r *Runtime) connect(ctx context.Context) error {
	switch {
	case r.life.Err() != nil:
		return errClosed
	case r.connected.Load():
		return nil
	}
	select {
	case result := <-r.connecting.DoChan("", func() (any, error) { return nil, r.startWatches() }):
		return result.Err
	case <-ctx.Done():
		return r.api.explain(ctx, request{}, ctx.Err())
	}
}

func (r *Runtime) startWatches() error {
	if r.connected.Load() {
		return nil
	}
	if err := r.records.load(); err != nil {
		return err
	}
	watches := []*watch{{Runtime: r, resource: pods}, {Runtime: r, resource: claims}}
	var group errgroup.Group
	for _, w := range watches {
		group.Go(w.open)
	}
	err := group.Wait()
	for _, w := range watches {
		if err == nil {
			go w.keepUp()
		} else if w.body != nil {
			_ = w.body.Close()
		}
	}
	r.connected.Store(err == nil)
	return err
}

// list reads what the cluster has now, and not what its own cache has. An empty instance means all.
func (r *Runtime) list(ctx context.Context, resource, instance string) (listed []*object, version string, err error) {
	query := url.Values{"labelSelector": {r.selector(instance)}, "limit": {pageSize}}
	for {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []manifest      `json:"items"`
		}
		if err := r.api.call(ctx, request{verb: "list", resource: resource, query: query}, &page); err != nil {
			return nil, "", err
		}
		if parseVersion(page.Metadata.ResourceVersion) == 0 {
			return nil, "", fmt.Errorf("the server at %s does not list %s as Kubernetes does", r.opts.REST.Host, resource)
		}
		for i := range page.Items {
			if o := trim(resource, &page.Items[i]); o != nil {
				listed = append(listed, o)
			}
		}
		if page.Metadata.Continue == "" {
			return listed, page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// refresh asks the cluster itself for an instance's parts. Nothing is taken to be gone without that.
func (r *Runtime) refresh(ctx context.Context, instance string) (parts, error) {
	before, _ := r.mirror.look(instance)
	var group errgroup.Group
	for _, resource := range []string{pods, claims} {
		group.Go(func() error {
			listed, _, err := r.list(ctx, resource, instance)
			if err == nil {
				r.mirror.reconcile(resource, before.all, listed)
			}
			return err
		})
	}
	err := group.Wait()
	after, _ := r.mirror.look(instance)
	return after, err
}

// watch feeds one resource to the mirror.
type watch struct {
	*Runtime
	resource string
	version  string // empty if a listing is due
	body     io.ReadCloser
}

func (w *watch) open() (err error) {
	if w.version == "" {
		before := w.mirror.all()
		listed, version, err := w.list(w.life, w.resource, "")
		if err != nil {
			return err
		}
		w.mirror.replace(w.resource, parseVersion(version), before, listed)
		w.version = version
	}
	w.body, err = w.api.open(w.life, request{verb: "watch", resource: w.resource, query: url.Values{
		"labelSelector": {w.selector("")}, "resourceVersion": {w.version}, "watch": {"true"},
		"allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(int(watchLife.Seconds()))},
	}})
	return err
}

func (w *watch) keepUp() {
	for pause := time.Duration(0); ; {
		began := time.Now()
		err := w.read()
		if time.Since(began) > maxWatchPause {
			pause = 0
		}
		for {
			if err != nil { // events may have been lost, and only a listing tells when the mirror has caught up
				w.version = ""
			}
			if !wait.Sleep(w.life, pause) {
				return
			}
			pause = min(max(2*pause, wait.FirstPause), maxWatchPause)
			err = w.open()
			if w.mirror.setTrouble(w.resource, err); err == nil {
				break
			}
		}
	}
}

// read returns nil if the server has ended the watch in good order.
func (w *watch) read() error {
	body := w.body
	defer body.Close()
	defer time.AfterFunc(watchLife+requestTimeout, func() { _ = body.Close() }).Stop()
	return readEvents(body, func(kind string, m *manifest) {
		w.version = m.Metadata.ResourceVersion
		w.mirror.apply(w.resource, parseVersion(w.version), trim(w.resource, m), kind == "DELETED") // a bookmark has no labels
	})
}

// readEvents decodes the reply to a watch.
func readEvents[T any](body io.Reader, take func(kind string, object *T)) error {
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == "ERROR" {
			failure := &apierrors.StatusError{}
			return errors.Join(json.Unmarshal(event.Object, &failure.ErrStatus), failure)
		}
		object := new(T)
		if err := json.Unmarshal(event.Object, object); err != nil {
			return err
		}
		take(event.Type, object)
	}
}
