package api

import "sallyport/api/files"

// CreateRequest is the body of POST /v1/sandboxes. What it leaves out comes from the daemon's
// config file. The admin's lists add to the file's, and its values override. A client key may
// only narrow its template: anything wider is refused with the code policy_widened.
//
// If the caller has a sandbox with this ID, that one is returned. It gets the labels and the
// secrets' values, but neither Snapshot nor Manifest. Any other setting that it does not have
// is refused with the code sandbox_differs.
type CreateRequest struct {
	ID       string            `json:"id,omitempty"` // default: a random one
	Labels   map[string]string `json:"labels,omitempty"`
	Mounts   []Mount           `json:"mounts,omitempty"`
	Snapshot string            `json:"snapshot,omitempty"` // the name of one to restore
	Manifest *files.Manifest   `json:"manifest,omitempty"` // applied after the snapshot

	// Template names one of launcher.templates. The default is a key's first, or else the file's sandbox block.
	Template  string            `json:"template,omitempty"`
	Image     string            `json:"image,omitempty"`
	Runtime   string            `json:"runtime,omitempty"` // only on the socket
	Env       map[string]string `json:"env,omitempty"`
	User      string            `json:"user,omitempty"`    // of the commands that name none
	Workdir   string            `json:"workdir,omitempty"` // absolute
	Resources Resources         `json:"resources,omitzero"`
	Setup     []string          `json:"setup,omitempty"` // shell commands, whose result is cached as an image
	Sudo      *bool             `json:"sudo,omitempty"`
	Network   NetworkRequest    `json:"network,omitzero"`
	Secrets   []SecretRequest   `json:"secrets,omitempty"`

	// TTLSeconds is how long after its creation the sandbox is removed.
	TTLSeconds int `json:"ttl_seconds,omitempty"`
	// Tied has the sandbox removed once no stream of its events holds it.
	Tied bool `json:"tied,omitempty"`

	// Variables give the config file's $NAMEs their values, before the daemon's own environment.
	// They are taken only on the socket.
	Variables map[string]string `json:"variables,omitempty"`
}

// Resources limits what a sandbox may use of the machine. A zero field changes nothing.
type Resources struct {
	Memory string  `json:"memory,omitempty"` // a size, such as "2g"
	CPUs   float64 `json:"cpus,omitempty"`
	Pids   int     `json:"pids,omitempty"`
}

// NetworkRequest shapes a new sandbox's policy. A zero field changes nothing.
type NetworkRequest struct {
	Mode Mode `json:"mode,omitempty"`
	// Allow and Presets add to the admin's policy. For a key, either of them, even if empty but not
	// nil, replaces all that the template opens, which must cover them.
	Allow    []string `json:"allow,omitzero"`
	Presets  []string `json:"presets,omitzero"`
	Deny     []string `json:"deny,omitempty"`
	Approval string   `json:"approval,omitempty"` // "prompt" or "deny"

	ApprovalTimeoutSeconds int    `json:"approval_timeout_seconds,omitempty"`
	UploadLimit            string `json:"upload_limit,omitempty"` // a size, such as "100m", or "none"
	// HostPorts add to the admin's, on the socket. A key chooses among its template's.
	HostPorts []uint16 `json:"host_ports,omitzero"`
}

// SecretRequest is a credential that the proxy adds to requests. The sandbox gets a placeholder,
// and the value is kept only in memory.
type SecretRequest struct {
	Env       string   `json:"env"` // the variable that holds the placeholder
	Value     string   `json:"value"`
	Hosts     []string `json:"hosts"`               // rules for where the value may go; they allow nothing
	Exclusive bool     `json:"exclusive,omitempty"` // other credentials are refused at those hosts
	Prefix    string   `json:"prefix,omitempty"`    // how the placeholder starts
	// QueryParams and BodyFields name the places beside headers that get the value.
	QueryParams []string `json:"query_params,omitempty"`
	BodyFields  []string `json:"body_fields,omitempty"`
}

// NarrowRequest is the body of POST /v1/sandboxes/{id}/narrow. A zero field changes nothing.
type NarrowRequest struct {
	Mode Mode `json:"mode,omitempty"`
	// Allow, even if empty but not nil, replaces all that the sandbox's rules and grants open.
	// Its rules must cover it.
	Allow    []string `json:"allow,omitzero"`
	Deny     []string `json:"deny,omitempty"`
	Approval string   `json:"approval,omitempty"` // "deny"
}

// Template describes what a sandbox can be made from.
type Template struct {
	Name      string    `json:"name"`
	Default   bool      `json:"default,omitempty"` // the caller gets it by naming none
	Image     string    `json:"image,omitempty"`
	Resources Resources `json:"resources"`
	Sudo      bool      `json:"sudo,omitempty"`
	Presets   []string  `json:"presets,omitempty"`
	Policy    Policy    `json:"policy"`
	// TTLSeconds, unless zero, is the longest life of a key's sandbox.
	TTLSeconds int `json:"ttl_seconds,omitempty"`
}

// TemplateList is the reply to GET /v1/templates.
type TemplateList struct {
	Templates []Template `json:"templates"`
}

// Level grows when the API gains something that a client may depend on. A daemon without
// GET /v1/version has level 1.
const Level = 2

// Version is the reply to GET /v1/version.
type Version struct {
	Version  string `json:"version"`
	APILevel int    `json:"api_level"`
}
