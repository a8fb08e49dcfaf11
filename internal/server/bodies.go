package server

import (
	"errors"
	"io"
	"net/http"
	"time"

	"sallyport/internal/quota"
)

const (
	maxBody = 64 << 10
	// maxQueries has room for the most queries, each with the longest name and a long path.
	maxQueries = 2 << 20
	// maxOperation is for a body that carries a command or files.
	maxOperation = 48 << 20
	// maxSpec is for the local routes, whose bodies can hold every rule of a file.
	maxSpec     = 64 << 20
	bodyTimeout = 30 * time.Second
)

// maxValues bounds a body's fields and elements. The largest manifest has about 100,000.
func maxValues(limit int64) int {
	if limit == maxSpec {
		return 1 << 20
	}
	return 1 << 17
}

// bodyOf returns a request's body for quota to read.
func bodyOf(w http.ResponseWriter, r *http.Request, limit int64, values int) quota.Source {
	return quota.Source{
		Reader: r.Body, Size: r.ContentLength, Limit: limit, MaxValues: values,
		Interrupt: func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) },
	}
}

// decode is the one decoder of request bodies. It reads to the body's end, since only then does
// net/http notice a hang-up. It refuses unknown fields: a misspelt "scope" must not become the default.
func decode(w http.ResponseWriter, r *http.Request, limit int64, into any) error {
	body, err := quota.Body.Read(r.Context(), bodyOf(w, r, limit, maxValues(limit)))
	switch {
	case errors.Is(err, quota.ErrTooLong):
		discardBody(w, r)
		return failf(http.StatusRequestEntityTooLarge, "the request's body is too large: this route takes %d KiB", limit>>10)
	case errors.Is(err, quota.ErrManyValues):
		return failf(http.StatusRequestEntityTooLarge, "the request's body has over %d fields and elements; send it in several requests", maxValues(limit))
	case err == nil:
		err = unmarshal(body, into)
	}
	if err != nil {
		return failf(http.StatusBadRequest, "the request's body is not valid: %.300s", err)
	}
	return nil
}

// decodeOperation is decode for a body that may be large, or left out.
func decodeOperation(w http.ResponseWriter, r *http.Request, into any) error {
	if r.ContentLength == 0 {
		return nil
	}
	return decode(w, r, maxOperation, into)
}

// discardBody lets a client that reads only once it has sent everything see the refusal.
func discardBody(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	_, _ = io.CopyN(io.Discard, r.Body, maxSpec)
}
