package daemon

import (
	"fmt"
	"io"
	"net"
	"net/http"
)

// listenForMonitors returns nil unless launcher.metrics_listen is set.
func listenForMonitors(o Options) (net.Listener, error) {
	if o.Config.MetricsListen == "" {
		return nil, nil
	}
	l, err := net.Listen("tcp", o.Config.MetricsListen)
	if err != nil {
		return nil, fmt.Errorf("%w; set launcher.metrics_listen in %s to a free address", err, o.ConfigPath)
	}
	return l, nil
}

// forMonitors asks for no token and takes any Host, since a probe or a scraper comes by
// address and should not hold the admin's token. So it tells nothing but counts.
func forMonitors(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	// It does not ask the runtime, which a restart of the launcher would not mend.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	return mux
}
