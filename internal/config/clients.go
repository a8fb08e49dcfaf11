package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	// ProvisionerClient is the name of the client that provisioner_api_key makes.
	ProvisionerClient = "deerflow"
	// AdminClient owns the sandboxes that the admin makes through the clients' routes.
	AdminClient = "admin"

	minKey = 16

	errIncompleteClient = hint("a client needs a name and a key, like {name: ci, key: $CI_KEY}")
)

var clientName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)

// Client is a program that may create and use sandboxes of its own.
type Client struct {
	Name string
	Key  string
	// Unset names the variable that should have held Key. Only the daemon needs a
	// key, so that is no error for whoever else reads the file.
	Unset string
	// MountRoots are the host directories within which it may ask for mounts.
	MountRoots []string
	// Templates, unless empty, are all that it may make sandboxes from. The first is its default.
	Templates []string
}

func parseClientName(s string) (string, error) {
	s = strings.ToLower(s)
	switch {
	case !clientName.MatchString(s):
		return "", hint(`use up to 32 letters, digits, "-" and "_"`)
	case s == AdminClient:
		return "", hint("that name is the admin's own; choose another")
	}
	return s, nil
}

// keyNamed declares the client's secret key, which may be a variable that is not set.
func (c *Client) keyNamed(name string) key {
	masked := text(checkKey).shownAs(func(string) any { return "key-of-" + c.Name + "-" + mask + mask })
	return scalar(name, &c.Key, "", masked).readBy(func(d *decoder, f field, read reader) error {
		err := read(d, f)
		if unset, ok := errors.AsType[unsetError](err); ok {
			c.Unset = string(unset)
			return nil
		}
		if c.Key != "" && len(c.Key) < minKey && err == nil {
			d.note(f.line, fmt.Sprintf("%s is short enough to guess; use %d random characters or more", f.path(), minKey))
		}
		return err
	})
}

func checkKey(s string) error {
	return require(!strings.ContainsFunc(s, func(c rune) bool { return c <= ' ' || c > '~' }), "a key is ASCII with no spaces, since it travels in a header")
}

func (l *Launcher) readProvisionerKey(d *decoder, f field) error {
	c := Client{Name: ProvisionerClient}
	if err := c.keyNamed(f.key).read(d, f); err != nil || c.Key+c.Unset == "" {
		return err
	}
	if err := l.addClient(d, f, c); err != nil {
		return d.fail(f, err)
	}
	return nil
}

func (l *Launcher) addClient(_ *decoder, _ field, c Client) error {
	if c.Name == "" || c.Key+c.Unset == "" {
		return errIncompleteClient
	}
	for _, other := range l.Clients {
		if other.Name == c.Name {
			return hintf("two clients are named %s; rename one", c.Name)
		} else if c.Key != "" && other.Key == c.Key {
			return hintf("the clients %s and %s have the same key; give each its own", other.Name, c.Name)
		}
	}
	l.Clients = append(l.Clients, c)
	return nil
}
