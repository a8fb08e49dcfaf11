package daemon

import (
	"sallyport/internal/runtime/mount"
	"sallyport/internal/server"
)

// tokenOf returns the admin's token.
func tokenOf(o Options) (*server.Token, error) {
	if o.Config.TokenFile != "" {
		return server.ReadToken(o.Config.TokenFile)
	}
	return server.LoadToken(o.Home.Token())
}

// hidden is what no mount may expose, outside the home.
func (o Options) hidden() []mount.Protected {
	return []mount.Protected{{Path: o.Config.TokenFile, What: "the admin token"}}
}
