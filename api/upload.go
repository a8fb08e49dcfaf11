package api

// UploadLimit bounds what a sandbox sends in its whole life. Amounts are in bytes.
type UploadLimit struct {
	// Host is a rule for the hosts that have this limit of their own. It is empty for the sandbox's total.
	Host  string `json:"host,omitempty"`
	None  bool   `json:"none,omitempty"` // these hosts have no limit, and are not counted
	Limit int64  `json:"limit"`          // as in the settings
	Added int64  `json:"added"`          // by answers to prompts
	// Sent is as of a second ago at most. It includes what a sidecar that was lost could have sent.
	Sent int64 `json:"sent"`
}
