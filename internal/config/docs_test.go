package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/config/secret"
)

func manual() string { return string(must(os.ReadFile("../../docs/configuration.md"))) }

func TestManualExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(), -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, example := range examples {
		wantEqual(t, mustDecode(t, example[1]).Notes, nil)
	}
}

func TestManualNamesEveryKey(t *testing.T) {
	d, text := new(decoder), manual()
	for _, known := range []keys{
		d.sandboxKeys(new(Sandbox), new(Launcher)), d.clientKeys(new(Client)), d.ownershipKeys(new(Ownership)),
		d.mountKeys(new(Mount)), d.resourceKeys(new(Resources)),
		d.networkKeys(new(Network)), d.limitKeys(new(Limits)), d.secretKeys(new(secret.Secret)), d.requestKeys(new(allowlist.RequestRule)),
		d.launcherKeys(new(Launcher)),
	} {
		for key := range known {
			if !slices.Contains(ignoredKeys, key) && !strings.Contains(text, "`"+key+"`") {
				t.Errorf("the manual does not name %s", key)
			}
		}
	}
}
