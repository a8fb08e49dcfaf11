package config

import "sallyport/internal/runtime/catalog"

// Use catalog.Docker and catalog.Process.
const (
	RuntimeDocker  = catalog.Docker
	RuntimeProcess = catalog.Process
)
