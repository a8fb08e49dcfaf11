package account

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// scriptMark ends the scripts that the agent has written, which it alone may replace.
const scriptMark = "# written by Sallyport's agent\n"

// AddScript writes a script with that first line, unless path is in a mount or the image has a
// file of its own there. No process may be running in the sandbox.
func (s System) AddScript(path, firstLine string) error {
	if err := s.RemoveScript(path); err != nil {
		return err
	}
	t, err := s.imageTree()
	if err != nil {
		return err
	}
	resolved, inImage := t.resolveInImage(path)
	if !inImage {
		return fmt.Errorf("%s is in a mount", path)
	}
	if err := os.MkdirAll(s.underRoot(filepath.Dir(resolved)), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(s.underRoot(resolved), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = f.WriteString(firstLine + "\n" + scriptMark)
	return errors.Join(err, f.Close())
}

// RemoveScript removes what AddScript wrote at path, if that is still there.
func (s System) RemoveScript(path string) error {
	t, err := s.imageTree()
	if err != nil {
		return err
	}
	resolved, inImage := t.resolveInImage(path)
	if data, _ := s.read(resolved); !inImage || !bytes.HasSuffix(data, []byte(scriptMark)) { // what cannot be read is not ours
		return nil
	}
	return os.Remove(s.underRoot(resolved))
}
