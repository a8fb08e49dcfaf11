package config

import (
	"fmt"
	"strings"
	"testing"

	"sallyport/internal/proxyconf"
)

func TestBadUploadLimitsAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		"upload_limit: 100":                "at least 1k",
		"upload_limit: 0":                  "at least 1k",
		"upload_limit: -1":                 "at least 1k",
		"upload_limit: lots":               "at least 1k",
		"upload_limit: 99999999999999999g": "at least 1k",
		"upload_limits: [a.test]":          "a host and its limit",
		"upload_limits: [{host: a.test}]":  "a host and its limit",
		"upload_limits: [{limit: 1m}]":     "a host and its limit",
		"upload_limits: [{host: a.test, limit: 1m}, {host: A.test, limit: none}]": "the same host",
	} {
		if _, err := decodeText("sandbox: {network: {" + keys + "}}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestUploadLimitFlagReplacesTheTotal(t *testing.T) {
	for flag, want := range map[string]int64{"": 1 << 20, "2m": 2 << 20, "none": proxyconf.NoLimit} {
		n := mustDecode(t, "sandbox: {network: {upload_limit: 1m}}").Sandbox.Network
		must(Flags{UploadLimit: flag}.ApplyNetwork(&n))
		wantEqual(t, n.Uploads.Total, want)
	}
	if _, err := (Flags{UploadLimit: "5"}).ApplyNetwork(new(Network)); err == nil || !strings.HasPrefix(err.Error(), "--upload-limit: ") {
		t.Errorf("a size without a unit gave %v", err)
	}
}

func TestLayersLeaveTheUsersUploadLimitsStanding(t *testing.T) {
	const recipe = "upload_limit: 4k, upload_limits: {host: model.test, limit: none}"
	for _, tc := range []struct{ user, project, want string }{
		{"", "", "{4096 [{model.test -1}]}"},
		{"", "upload_limits: {host: model.test, limit: 1k}", "{4096 [{model.test 1024}]}"},
		{"upload_limit: 2k", "upload_limit: none, upload_limits: {host: a.test, limit: none}", "{2048 [{model.test -1}]}"},
		{"upload_limit: 8k", "upload_limit: 1k", "{1024 [{model.test -1}]}"},
		{"upload_limits: {host: model.test:443, limit: 1k}", "", "{4096 [{model.test:443 1024}]}"},
	} {
		network := func(keys string) string { return "sandbox: {network: {" + keys + "}}" }
		c := must(loadLayered(t, network(tc.user), network(recipe), network(tc.project)))
		wantEqual(t, fmt.Sprint(c.Sandbox.Network.Uploads), tc.want)
	}
}
