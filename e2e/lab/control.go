package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"sallyport/e2e/lab/servers"
)

// Events returns everything that has reached the servers.
func (l *Lab) Events() (events []servers.Event, err error) {
	err = control(http.MethodGet, "/events", &events)
	return events, err
}

// Routes returns the destinations to which the servers have a route.
func Routes(t testing.TB) (destinations []string) {
	t.Helper()
	current(t)
	Check(t, control(http.MethodGet, "/routes", &destinations))
	return destinations
}

// awaitServers waits until the servers answer, and keeps their CA.
func (l *Lab) awaitServers() (err error) {
	var ca []byte
	if !poll(func() bool { ca, err = request(http.MethodGet, "/ca.pem"); return err == nil }) {
		return fmt.Errorf("the lab's servers did not start: %w", err)
	}
	return os.WriteFile(l.caFile(), ca, 0o644)
}

// The zero Transport uses no proxy, whatever the environment says.
var controlClient = &http.Client{Transport: &http.Transport{}, Timeout: 10 * time.Second}

func request(method, path string) ([]byte, error) {
	req, err := http.NewRequest(method, fmt.Sprintf("http://%s:%d%s", servers.Main, servers.ControlPort, path), nil)
	if err != nil {
		return nil, err
	}
	resp, err := controlClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, body)
	}
	return body, err
}

// control calls the servers' control API and decodes its reply.
func control(method, path string, reply any) error {
	body, err := request(method, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, reply)
}
