// Package localapi defines the requests, replies and events of the /local/ routes. They
// exist only on the admin's socket, between the command line and a daemon of the same
// version, and are not promised to anyone else.
package localapi

import (
	"time"

	"sallyport/api"
	"sallyport/internal/agentproto"
	"sallyport/internal/config"
	"sallyport/internal/runtime"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
)

// Daemon describes the running daemon. A command of any other version must be able to
// read it, to learn that the two differ.
type Daemon struct {
	Version    string `json:"version"`
	PID        int    `json:"pid"`
	Engine     string `json:"engine"`
	URL        string `json:"url"` // of the web page
	ClientURL  string `json:"client_url,omitempty"`
	ConfigPath string `json:"config_path"`
	OnDemand   bool   `json:"on_demand"`
	Sandboxes  int    `json:"sandboxes"`
	// CopyOf is the home of which this one is a copy, and whose sandboxes it leaves alone.
	CopyOf string `json:"copy_of,omitempty"`
	// Ports are the loopback ports that the daemon listens on, or would by default.
	Ports []uint16 `json:"ports"`
}

// LinkLifetime is how long a Link works.
const LinkLifetime = 5 * time.Minute

// Link is a one-time link to the web page.
type Link struct {
	URL string `json:"url"`
}

// CreateRequest asks for a sandbox. The reply is a stream of events, as JSON lines.
type CreateRequest struct {
	ID     string          `json:"id,omitempty"`
	Spec   spec.Spec       `json:"spec"`
	Values secret.ValueMap `json:"values,omitempty"` // of the spec's secrets
	Seed   agentproto.Seed `json:"seed,omitzero"`    // the spec's
	// Again, if set, asks for another run of the sandbox ID instead of a new one. The
	// EventCreated then has a LogStart above which that run's records lie.
	Again *Again `json:"again,omitempty"`
	// Cluster, if set, is the Cluster.Endpoint at which the sandbox must be made.
	Cluster string `json:"cluster,omitempty"`
}

// ClusterRequest asks the daemon to make pods where kubectl would, if it had these variables.
type ClusterRequest struct {
	Env map[string]string `json:"env"`
	// Settings are those of the caller's config file, which is at ConfigPath.
	Settings   config.Kubernetes `json:"settings"`
	ConfigPath string            `json:"config_path"`
}

// Cluster is where the daemon makes pods.
type Cluster struct {
	Endpoint string `json:"endpoint"`
	// Restart means that the home has sandboxes there, which only a new daemon takes over.
	Restart bool `json:"restart,omitempty"`
}

// Again names a coding agent's kept sandbox.
type Again struct {
	Instance string   `json:"instance"`
	Flags    []string `json:"flags,omitempty"` // see sandbox.Rerun
}

// The events of a creation, each with the type of its body. A foreground sandbox's
// stream goes on with that sandbox's public events, and the sandbox lasts as long as it.
const (
	EventProgress api.EventType = "progress" // Progress
	EventCreated  api.EventType = "created"  // api.Sandbox
	EventFailed   api.EventType = "failed"   // Failure
)

// Progress is a note about a creation, or how far its current task has got.
type Progress = runtime.Progress

// Failure says why a creation failed.
type Failure struct {
	Error string `json:"error"`
	Code  int    `json:"code"` // for the command line to exit with
}

// Origin is the file, the layers and the flags that a sandbox's policy was made from.
type Origin struct {
	ConfigPath string         `json:"config_path"`
	Layers     []config.Layer `json:"layers,omitempty"`
	Project    string         `json:"project,omitempty"`
	Flags      config.Flags   `json:"flags"`
	// Secrets are the sandbox's present ones, and Reach is spec.Spec.Reach.
	Secrets []secret.Secret `json:"secrets,omitempty"`
	Reach   []config.Mount  `json:"reach,omitempty"`
	// Origins says which layer gave each of those secrets.
	Origins config.Origins `json:"origins,omitzero"`
}

// Reload is the policy that a sandbox's Origin gives when it is read again.
type Reload struct {
	Network      config.Network  `json:"network"`
	ConfigDigest string          `json:"config_digest"`
	Secrets      []secret.Secret `json:"secrets,omitempty"`
	Values       secret.ValueMap `json:"values,omitempty"` // those that the caller has
}
