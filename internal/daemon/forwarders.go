package daemon

import (
	"sallyport/internal/home"
	"sallyport/internal/localclient"
)

// NewClient is localclient.New.
func NewClient(dir home.Dir) *localclient.Client { return localclient.New(dir) }
