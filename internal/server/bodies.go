package server

import (
	"bytes"
	"io"
	"net/http"
	"sync"
)

const (
	// maxOperation bounds a body that carries a command or files. It is held in memory,
	// so a key may have only maxLarge of over largeBody at a time, and the rest wait.
	maxOperation = 48 << 20
	largeBody    = 1 << 20
	maxLarge     = 4
)

// largeBodies has a semaphore for each client, which bounds its large request bodies.
type largeBodies struct{ slots sync.Map }

// take waits for one of the caller's slots. release may be repeated.
func (l *largeBodies) take(r *http.Request) (release func(), err error) {
	client, _ := caller(r)
	stored, _ := l.slots.LoadOrStore(client.Name, make(chan struct{}, maxLarge))
	slots := stored.(chan struct{})
	select {
	case slots <- struct{}{}:
		return sync.OnceFunc(func() { <-slots }), nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

// pass gives a request to a handler that reads the body itself, holding a slot if that is large.
func (l *largeBodies) pass(w http.ResponseWriter, r *http.Request, next http.Handler) error {
	size := r.ContentLength
	if size < 0 {
		head := new(bytes.Buffer)
		size, _ = head.ReadFrom(io.LimitReader(r.Body, largeBody+1)) // next meets any error again
		r.Body = io.NopCloser(io.MultiReader(head, r.Body))
	}
	if size > largeBody {
		release, err := l.take(r)
		if err != nil {
			return err
		}
		defer release()
	}
	next.ServeHTTP(w, r)
	return nil
}

// read decodes a request's body, which may be empty or large, and runs then.
func (l *largeBodies) read(w http.ResponseWriter, r *http.Request, into any, then func() error) error {
	if r.ContentLength < 0 || r.ContentLength > largeBody {
		release, err := l.take(r)
		if err != nil {
			return err
		}
		defer release()
		counted := &countingBody{ReadCloser: r.Body}
		r.Body = counted
		if err := decodeAll(w, r, into); err != nil {
			return err
		} else if counted.n <= largeBody { // it only had no length
			release()
		}
	} else if r.ContentLength > 0 {
		if err := decodeAll(w, r, into); err != nil {
			return err
		}
	}
	return then()
}

// decodeAll reads to the body's end, since only then does net/http notice a hang-up.
func decodeAll(w http.ResponseWriter, r *http.Request, into any) error {
	err := decode(w, r, maxOperation, into)
	if err == nil {
		_, _ = io.CopyN(io.Discard, r.Body, maxBody)
	}
	return err
}

type countingBody struct {
	io.ReadCloser
	n int
}

func (b *countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.n += n
	return n, err
}
