package agentproto

import (
	"net/http"
	"slices"

	"sallyport/internal/agentproto/wire"
)

// The agent's routes, below FilesPrefix. A failure is an Error with its Code's status.
//
//	POST read, stat, list, delete, mkdir, create, edit, patch,   JSON both ways
//	     glob, grep, image, upload, download, manifest
//	GET, PUT content    a file's bytes         the request's fields are in the query
//	GET, PUT tar        a file or directory
//	GET, PUT snapshot   the workspace
const (
	FilesPrefix = "/v1/ext/files/"
	// CopyRoute is tar without the confinement. Only an admin's requests reach wire.Prefix.
	CopyRoute = wire.Prefix + "files/tar"

	// EncodingHeader, set to files.Base64, asks for all content in base64. As text, a control
	// character takes six bytes of JSON. An agent that ignores it stays within three for each byte.
	EncodingHeader = "Sallyport-Encoding"
	// ErrorTrailer holds the Error that ended a tar after its reply had begun.
	ErrorTrailer = "Sallyport-Error"
	// TotalsHeader holds the Totals that a tar is expected to have.
	TotalsHeader = "Sallyport-Totals"
)

// ImageType returns the MIME type of a PNG, JPEG, GIF, WebP or BMP picture, or else "".
func ImageType(data []byte) string {
	kind := http.DetectContentType(data)
	if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"}, kind) {
		return kind
	}
	return ""
}
