package spec

import (
	"regexp"

	"sallyport/internal/errkind"
)

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// CheckID returns an error unless id can name a sandbox.
func CheckID(id string) error {
	if !validID.MatchString(id) {
		return errkind.Invalid.Errorf("%.70q cannot name a sandbox; use up to 63 letters, digits, '-', '_' or '.', starting with a letter or digit", id)
	}
	return nil
}
