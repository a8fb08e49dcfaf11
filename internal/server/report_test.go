package server_test

import (
	"fmt"
	"net/http"
	"testing"

	"sallyport/api"
)

func TestCommandsOfTheAPIAreInTheReport(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec())
	for _, call := range [][2]string{
		{"exec", `{"command":"one a-long-value","env":{"A":"a-long-value"}}`}, {"exec/stream", `{"command":"two"}`},
		{"run_bash", `{"command":"three"}`}, {"run_python", `{"code":"four"}`},
	} {
		r.send(r.network, "POST /v1/sandboxes/a/"+call[0], call[1], r.bearer()) // the fake agent runs nothing
	}
	var report api.Report
	r.decode(r.call(http.StatusOK, "GET /v1/sandboxes/a/report", ""), &report)
	var got []string
	for _, e := range report.Events[2:] {
		got = append(got, e.Detail)
	}
	if want := "[one xxxxx two three (4 bytes of Python)]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
