package conformance

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// checkRequestRules needs a host at which only "GET /headers" is listed. Nobody is there to be asked about the rest.
func checkRequestRules(t *testing.T, s lab.Sandbox, ruled lab.Host) {
	const status = curl + " -o /dev/null -w '%%{http_code}' %s"
	for _, origin := range []string{"http://" + ruled.Name, "https://" + ruled.Name} {
		s.Sh(t, status, origin+"/headers").WantStdout("200")
		s.Sh(t, status, origin+"/unlisted").WantStdout("403")
		s.Sh(t, status, "-X DELETE "+origin+"/headers").WantStdout("403")
	}
	if events := fmt.Sprint(ruled.Events(t)); strings.Contains(events, "/unlisted") || strings.Contains(events, "DELETE") {
		t.Errorf("a request that is not listed got through: %s", events)
	}
}

const uploadLimit = 64 << 10

// checkUploadLimit needs a host that may be sent uploadLimit bytes.
func checkUploadLimit(t *testing.T, s lab.Sandbox, limited lab.Host) {
	const send = "head -c %d /dev/zero | " + curl + " --fail --data-binary @- https://%s/digest"
	const half = uploadLimit / 2
	s.Sh(t, send, half, limited).OK().WantStdout(servers.Digest(strings.NewReader(strings.Repeat("\x00", half))))
	s.Sh(t, send, uploadLimit, limited).WantFailure().WantStdout("")
}

// checkLog waits for each pattern to match one of the sandbox's records.
func checkLog(t *testing.T, s lab.Sandbox, patterns ...string) {
	for _, pattern := range patterns {
		var log string
		record := regexp.MustCompile(pattern)
		if !lab.Poll(func() bool { log = s.Home.Run(t, "log", "--json", s.ID).OK().Stdout; return record.MatchString(log) }) {
			t.Fatalf("no record matches %s in:\n%s", pattern, log)
		}
	}
}
