package sidecar

// Surroundings is Environment, which its callers are to use instead.
type Surroundings = Environment
