package version

import (
	"crypto/sha256"
	"fmt"
	"regexp"
)

// The repositories of the images that `make dist` writes. No one else can publish under
// "localhost", so a node that lacks an image fails to pull it instead of running a stranger's.
const (
	ProxyRepository    = "localhost/sallyport-proxy"
	LauncherRepository = "localhost/sallyport-launcher"
)

const maxTag = 128

var notInTag = regexp.MustCompile(`^[.-]|^$|[^A-Za-z0-9_.-]`)

// ProxyImage names the image of this build's keeper and proxy.
func ProxyImage() string { return ProxyRepository + ":" + Tag(Version) }

// Tag returns a version as an image's tag. What a tag cannot hold becomes "_", as Helm
// does with "+", and what is too long ends in a hash.
func Tag(version string) string {
	tag := notInTag.ReplaceAllLiteralString(version, "_")
	if len(tag) > maxTag {
		sum := sha256.Sum256([]byte(version))
		tag = fmt.Sprintf("%s-%x", tag[:maxTag-17], sum[:8])
	}
	return tag
}
