package daemon

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestMonitorsGetMetricsAndHealthAlone(t *testing.T) {
	monitors := forMonitors(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	for path, want := range map[string]int{
		"/metrics": http.StatusTeapot, "/healthz": http.StatusOK,
		"/": http.StatusNotFound, "/metrics/x": http.StatusNotFound, "/v1/prompts": http.StatusNotFound, "/local/daemon": http.StatusNotFound,
	} {
		w := httptest.NewRecorder()
		monitors.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://192.0.2.7:9600"+path, nil))
		if w.Code != want {
			t.Errorf("%s: got %d, want %d", path, w.Code, want)
		}
	}
}
