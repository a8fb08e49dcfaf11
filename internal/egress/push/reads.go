package push

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
)

// A request that only reads is still a POST, and its path could be one that an API takes for
// a write. So its body must be what its path says.

const (
	lfsType = "application/vnd.git-lfs+json"
	maxLFS  = 1 << 20
)

var (
	fetchStart = regexp.MustCompile(`^(0000|[0-9a-f]{4}(want|comm|agen|obje|sess|serv))`)
	errUpload  = errors.New("LFS uploads are closed, since they cannot be reviewed")
)

// checkFetch leaves the request as it is.
func (r Request) checkFetch() error {
	var seen bytes.Buffer
	raw := r.Out.Body
	decoded, err := r.open("application/x-git-upload-pack-request", io.TeeReader(io.LimitReader(raw, 16<<10), &seen))
	if err != nil {
		return err
	}
	if start, _ := io.ReadAll(io.LimitReader(decoded, 8)); !fetchStart.Match(start) {
		return errors.New("it is not in git's format")
	}
	r.Out.Body = body{io.MultiReader(&seen, raw), raw}
	return nil
}

// lfsRequest has the fields of a batch of downloads, and of a question about locks.
type lfsRequest struct {
	Operation string   `json:"operation,omitempty"`
	Transfers []string `json:"transfers,omitempty"`
	Ref       *struct {
		Name string `json:"name"`
	} `json:"ref,omitempty"`
	Objects []struct {
		OID  string `json:"oid"`
		Size int64  `json:"size"`
	} `json:"objects,omitempty"`
	HashAlgo string `json:"hash_algo,omitempty"`
	Cursor   string `json:"cursor,omitempty"`
	Limit    int    `json:"limit,omitempty"`
}

// checkLFS sends on what it understood and nothing else, so the forge cannot read another operation.
func (r Request) checkLFS(operation string) error {
	decoded, err := r.open(lfsType, r.Out.Body)
	if err != nil {
		return err
	}
	var request lfsRequest
	text, err := io.ReadAll(io.LimitReader(decoded, maxLFS+1))
	if err != nil || len(text) > maxLFS || bytes.Count(text, []byte(",")) > maxLFS/32 || json.Unmarshal(text, &request) != nil {
		return errors.New("it is not an LFS request, or is too long")
	}
	if request.Operation != operation {
		return errUpload
	}
	text, err = json.Marshal(request)
	r.replaceBody(bytes.NewReader(text), int64(len(text)))
	return err
}
