package trust

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Remove undoes Install, and what update-ca-certificates has made of its files since.
func Remove(certificates []byte, o Options) error {
	o.root = cmp.Or(o.root, "/")
	var own []string
	for _, dir := range o.Dirs {
		for _, name := range slices.Concat(bundleVariables, extraVariables, []string{"ca", "bundle"}) {
			own = append(own, filepath.Join(dir, name+".pem"))
		}
		own = append(own, filepath.Join(dir, "java.jks"))
	}
	var errs []error
	if o.System {
		for _, a := range anchorFiles {
			own = append(own, a.file)
		}
		own = append(own, o.linksToAnchor()...)
		for _, name := range systemBundles {
			bundle := o.read(name)
			switch rest := without(bundle, certificates); {
			case len(rest) == len(bundle):
			case len(rest) == 0:
				own = append(own, name)
			case !o.writeToImage(name, rest):
				errs = append(errs, errors.New("cannot take the sandbox's certificates out of "+name))
			}
		}
	}
	for _, name := range own {
		if err := os.Remove(o.path(name)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	for _, dir := range o.Dirs {
		_ = os.Remove(o.path(dir)) // unless it holds something else
	}
	return errors.Join(errs...)
}

// linksToAnchor lists the links by name and by hash that lead to one of anchorFiles.
func (o Options) linksToAnchor() (links []string) {
	const dir = "/etc/ssl/certs"
	entries, _ := os.ReadDir(o.path(dir)) // an image need not have it
	for _, e := range entries {
		name := filepath.Join(dir, e.Name())
		if target, err := os.Readlink(o.path(name)); err == nil && strings.HasPrefix(filepath.Base(target), "sallyport.") {
			links = append(links, name)
		}
	}
	return links
}

func without(bundle, certificates []byte) []byte {
	for block, rest := pem.Decode(certificates); block != nil; block, rest = pem.Decode(rest) {
		bundle = bytes.ReplaceAll(bundle, pem.EncodeToMemory(block), nil)
	}
	return bundle
}
