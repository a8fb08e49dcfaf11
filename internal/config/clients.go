package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// ProvisionerClient is the name of the client that provisioner_api_key makes.
	ProvisionerClient = "deerflow"
	// AdminClient owns the sandboxes that the admin makes through the clients' routes.
	AdminClient = "admin"

	minKey = 16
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
}

func (d *decoder) clientKeys(c *Client) keys {
	return keys{
		"name":        scalar(d, &c.Name, parseClientName),
		"key":         d.clientKey(c),
		"mount_roots": list(d, &c.MountRoots, d.paths.abs),
	}
}

func parseClientName(s string) (string, error) {
	switch s = strings.ToLower(s); {
	case !clientName.MatchString(s):
		return "", hint(`use up to 32 letters, digits, "-" and "_"`)
	case s == AdminClient:
		return "", hint("that name is the admin's own; choose another")
	}
	return s, nil
}

func (d *decoder) clientKey(c *Client) reader {
	return func(f field) error {
		err := scalar(d, &c.Key, checked(checkKey))(f)
		if unset, ok := errors.AsType[unsetError](err); ok {
			c.Unset = string(unset)
			return nil
		}
		if c.Key != "" && len(c.Key) < minKey && err == nil {
			d.note(f.line, fmt.Sprintf("%s is short enough to guess; use %d random characters or more", f.path(), minKey))
		}
		return err
	}
}

func checkKey(s string) error {
	return require(!strings.ContainsFunc(s, func(c rune) bool { return c <= ' ' || c > '~' }), "a key is ASCII with no spaces, since it travels in a header")
}

func (d *decoder) clients(l *Launcher) reader {
	return func(f field) error {
		for _, item := range entries(f) {
			if isNull(item.node) {
				continue
			}
			var c Client
			if item.node.Kind == yaml.MappingNode {
				if err := d.block(d.clientKeys(&c))(item); err != nil {
					return err
				}
			}
			if c.Name == "" || c.Key+c.Unset == "" {
				return d.fail(item, hint("a client needs a name and a key, like {name: ci, key: $CI_KEY}"))
			}
			if err := l.addClient(c); err != nil {
				return d.fail(item, err)
			}
		}
		return nil
	}
}

func (d *decoder) provisionerKey(l *Launcher) reader {
	return func(f field) error {
		c := Client{Name: ProvisionerClient}
		if err := d.clientKey(&c)(f); err != nil || c.Key+c.Unset == "" {
			return err
		}
		if err := l.addClient(c); err != nil {
			return d.fail(f, err)
		}
		return nil
	}
}

func (l *Launcher) addClient(c Client) error {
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
