package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/home"
	"sallyport/internal/localapi"
)

const minToken = 16

// tokenText is what a browser can send as a websocket's subprotocol. Base64's "/" and "=" are not.
var tokenText = regexp.MustCompile(`^[A-Za-z0-9._~-]+$`)

// Token is the admin's secret, and the one-time codes that can be traded for it.
type Token struct {
	path  string
	given bool // the file is the user's, and is never written

	mu    sync.Mutex
	value string
	valid context.Context // ends when value is replaced
	end   context.CancelFunc
	codes map[[sha256.Size]byte]time.Time
}

// LoadToken reads the token at path, or makes one.
func LoadToken(path string) (*Token, error) {
	t := &Token{path: path}
	stored, err := os.ReadFile(path)
	value := strings.TrimSpace(string(stored))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return t, t.Rotate()
	case err != nil:
		return nil, err
	case len(value) < minToken:
		return nil, fmt.Errorf("the token in %s is shorter than %d characters; delete the file to get a new one", path, minToken)
	}
	t.setLocked(value)
	return t, nil
}

// ReadToken reads a token that the user keeps at path, as launcher.token_file says.
func ReadToken(path string) (*Token, error) {
	stored, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("launcher.token_file: %w", err)
	}
	value := strings.TrimSpace(string(stored))
	if len(value) < minToken || !tokenText.MatchString(value) {
		return nil, fmt.Errorf("launcher.token_file: %s must hold %d or more letters, digits and any of -._~; 'openssl rand -hex 32' makes such a token", path, minToken)
	}
	t := &Token{path: path, given: true}
	t.setLocked(value)
	return t, nil
}

// Rotate replaces the token, and ends the codes and connections of the old one.
func (t *Token) Rotate() error {
	if t.given {
		return errkind.Conflict.Errorf("the token comes from launcher.token_file; put a new one in %s, and restart the launcher", t.path)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	value := rand.Text() + rand.Text()
	if err := home.WriteFile(t.path, []byte(value+"\n")); err != nil {
		return fmt.Errorf("cannot store the token: %w", err)
	}
	if t.end != nil {
		t.end()
	}
	t.setLocked(value)
	return nil
}

func (t *Token) setLocked(value string) {
	t.value, t.codes = value, map[[sha256.Size]byte]time.Time{}
	t.valid, t.end = context.WithCancel(context.Background())
}

// check returns a context that ends when the token is rotated, if given is the token.
func (t *Token) check(given string) (context.Context, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.valid, subtle.ConstantTimeCompare([]byte(given), []byte(t.value)) == 1
}

func (t *Token) newCode() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.codes, func(_ [sha256.Size]byte, expires time.Time) bool { return time.Now().After(expires) })
	code := rand.Text()
	t.codes[sha256.Sum256([]byte(code))] = time.Now().Add(localapi.LinkLifetime)
	return code
}

func (t *Token) redeem(code string) (token string, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := sha256.Sum256([]byte(code))
	expires := t.codes[key]
	delete(t.codes, key)
	if !time.Now().Before(expires) {
		return "", false
	}
	return t.value, true
}
