package config

import _ "embed"

// Starter is a commented file to begin with.
//
//go:embed starter.yaml
var Starter []byte

// Schema is the file's JSON Schema, for editors. The loader has the last word.
//
//go:embed config.schema.json
var Schema []byte

// SchemaName is the file in which Starter expects Schema, beside itself.
const SchemaName = "config.schema.json"
