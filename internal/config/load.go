package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sallyport/internal/secret"
)

// Default returns the configuration that an empty file gives.
func Default() *Config {
	c := new(Config)
	for _, k := range walk("", fileKeys(c), isList) {
		if k.reset != nil {
			k.reset()
		}
	}
	return c
}

// Load reads a file that the user named, which must exist, and then any layers. lookup
// resolves $NAME and, as HOME, a leading ~; it is usually os.LookupEnv.
//
// Errors from every loader give the file and line, and never hold credentials,
// a value under environment or the value of a $NAME.
func Load(path string, lookup func(string) (string, bool), layers ...Layer) (*Config, error) {
	return load(path, false, lookup, everything, layers...)
}

// LoadDefault is Load for the home's file: if that is missing, the defaults apply.
func LoadDefault(path string, lookup func(string) (string, bool), layers ...Layer) (*Config, error) {
	return load(path, true, lookup, everything, layers...)
}

// LoadLauncher returns the daemon's settings and their notes. It leaves the rest of
// the sandbox block unread, since its $NAMEs belong to the daemon's callers. If
// optional is true, a missing file gives the defaults.
func LoadLauncher(path string, optional bool, lookup func(string) (string, bool)) (Launcher, []string, error) {
	c, err := load(path, optional, lookup, launcherOnly)
	if err != nil {
		return Launcher{}, nil, err
	}
	return c.Launcher, c.Notes, nil
}

// Policy is the part of a file that can change while a sandbox runs.
type Policy struct {
	Network Network
	Secrets []secret.Secret // one whose $NAME is not set has no value
}

// LoadPolicy returns sandbox.network, sandbox.secrets and their notes. Elsewhere
// under sandbox it checks keys, since a misplaced one may be a rule, but reads no
// values. If optional is true, a missing file gives the defaults.
func LoadPolicy(path string, optional bool, lookup func(string) (string, bool), layers ...Layer) (Policy, []string, error) {
	c, err := load(path, optional, lookup, policyOnly, layers...)
	if err != nil {
		return Policy{}, nil, err
	}
	return Policy{c.Sandbox.Network, c.Sandbox.Secrets}, c.Notes, nil
}

// LoadNetwork is LoadPolicy for a proxy that runs alone, and so refuses secrets and requests.
func LoadNetwork(path string, optional bool, lookup func(string) (string, bool)) (Network, []string, error) {
	c, err := load(path, optional, lookup, networkOnly)
	if err != nil {
		return Network{}, nil, err
	}
	return c.Sandbox.Network, c.Notes, nil
}

// Digest identifies what the file at path holds now. It is the same for every
// file that is missing or cannot be read.
func Digest(path string) string {
	data, _ := readBounded(path)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// view is the part of a file that a caller wants.
type view uint8

const (
	everything view = iota
	launcherOnly
	networkOnly
	policyOnly // the network and the secrets
)

// partial reports whether only a part of the sandbox block is wanted.
func (v view) partial() bool { return v == networkOnly || v == policyOnly }

func load(path string, optional bool, lookup func(string) (string, bool), v view, layers ...Layer) (*Config, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c := Default()
	c.Path = abs
	d := &decoder{file: path, paths: paths{filepath.Dir(abs), lookup}, view: v, stack: newStack()}
	d.template, layers = takeTemplate(layers)
	// Lstat, so that a dangling link is an error and not the default policy.
	if _, err := os.Lstat(abs); !optional || !errors.Is(err, fs.ErrNotExist) {
		data, err := readBounded(abs)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if err := d.decode(data, c); err != nil {
			return nil, err
		}
	}
	if d.template != "" {
		return nil, fmt.Errorf("%s: launcher.templates: %.40q: %w", path, d.template, ErrNoTemplate)
	}
	if err := d.stack.readLayers(c, layers, lookup, v); err != nil {
		return nil, err
	}
	c.Sandbox.Network.allowPresets()
	return c, nil
}

// decode reads a file's contents over the defaults in c.
func (d *decoder) decode(data []byte, c *Config) error {
	text, err := d.text(data)
	if err != nil {
		return err
	}
	if err := d.readFile(text, c); err != nil {
		if foreign := describeForeignFile(text); foreign != "" {
			return hintf("%s: %s", d.file, foreign)
		}
		return err
	}
	if err := checkSecrets(c.Sandbox.Secrets, c.Sandbox.Environment); err != nil {
		return d.fail(d.lastSecret, err)
	}
	if err := c.Launcher.checkClientsTemplates(); err != nil {
		return fmt.Errorf("%s: %w", d.file, err)
	}
	if err := c.Sandbox.checkFeatures(); err != nil {
		return fmt.Errorf("%s: %w", d.file, err)
	}
	c.Sandbox.Network.Origins.File = len(c.Sandbox.Network.Allow)
	c.Sandbox.Network.allowPresets()
	if len(d.ignored) > 0 {
		d.note(d.ignoredLine, "these DeerFlow settings have no effect here: "+strings.Join(d.ignored, ", ")+d.ignoredAdvice)
	}
	c.Notes = d.notes
	return nil
}

// readFile reads the top-level keys.
func (d *decoder) readFile(text string, c *Config) error {
	root, err := d.parse(text)
	if err != nil {
		return err
	}
	fields, err := d.mapping(field{node: root, line: root.Line})
	if err != nil {
		return err
	}
	d.mountLines = map[string]int{}
	table, ours := fileKeys(c), false
	err = d.each(fields, func(f field) error {
		k, known := find(table, f.key)
		ours = ours || known
		if k.name == "sandbox" {
			d.noteSharedFile(f)
		}
		switch {
		case !known:
			return d.checkForeign(f)
		case k.name == "sandbox" && d.view == launcherOnly:
			return d.readKeys(f, daemonKeys(&c.Launcher), func(field) error { return nil })
		case k.name == "sandbox" || !d.view.partial():
			return k.read(d, f)
		}
		return nil
	})
	if d.template != "" && onlyUnset(err) { // so that all the variables are named at once
		err = errors.Join(err, d.applyTemplate(root, c))
	}
	if err != nil && d.mistakes >= maxMistakes {
		err = fmt.Errorf("%w\n%s: stopped after %d mistakes", err, d.file, maxMistakes)
	}
	if !ours && len(fields) > 0 {
		d.note(fields[0].line, strings.TrimSuffix("there is no sandbox or launcher block, so the defaults apply; "+describeForeignFile(text), "; "))
	}
	return err
}
