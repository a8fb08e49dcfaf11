package sidecar

import (
	"maps"
	"sync"

	"sallyport/internal/control"
)

// uploadReports is what one launcher has been told of the upload limits' accounts.
type uploadReports struct {
	mu   sync.Mutex // keeps the reports in order, since the launcher settles by the last
	last map[string]int64
}

// sendUploads reports the accounts if they have changed, or if one needs a larger lease.
func (r *reporter) sendUploads() {
	r.uploads.mu.Lock()
	defer r.uploads.mu.Unlock()
	if sent, low := r.sidecar.Proxy.Gate.Uploads.Sent(); low || !maps.Equal(sent, r.uploads.last) {
		r.uploads.last = sent
		r.launcher.Send(control.Report{Uploads: sent})
	}
}

// askForLeases needs no pause, since an account asks once for each lease that it is given.
func (r *reporter) askForLeases() {
	for {
		select {
		case <-r.launcher.Done():
			return
		case <-r.sidecar.Proxy.Gate.Uploads.Low():
			r.sendUploads()
		}
	}
}
