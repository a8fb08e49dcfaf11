package agentproto

// MaxSeedFile bounds one file of a Seed, so that it fits in a request.
const MaxSeedFile = 2 << 20

// Seed is the body of PUT seed: what a coding agent needs to find when it starts. A path is
// absolute, or starts with "~/" for the default user's home. What is in the home is made with
// that user's rights, and never in a mount there. The reply is a SetupReply.
type Seed struct {
	// Dirs are made for the default user if they are missing. They are only for a sandbox
	// in which nothing runs yet.
	Dirs  []string   `json:"dirs,omitempty"`
	Links []SeedLink `json:"links,omitempty"`
	Files []SeedFile `json:"files,omitempty"`
}

// SeedLink keeps a file or a folder of the home at Target, by making Path a link to it.
type SeedLink struct {
	Path   string `json:"path"`
	Target string `json:"target"`
	Dir    bool   `json:"dir,omitempty"`
}

// SeedFile replaces what is at its path, unless Once is set.
type SeedFile struct {
	Path       string `json:"path"`
	Data       []byte `json:"data"`
	Executable bool   `json:"executable,omitempty"`
	Once       bool   `json:"once,omitempty"`
}

// RefusalsFile tells a coding agent what its sandbox was lately refused, and why.
const RefusalsFile = "/run/sallyport/refused.txt"
