package config

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"sallyport/internal/allowlist"
	"sallyport/internal/proxyconf"
	"sallyport/internal/secret"
)

// The schema is made from the loader's keys, the manual's words for them, and the
// shapes here. It is as lenient as the loader: a value may be quoted, or be a $NAME.
// To write it again: UPDATE_GOLDEN=1 go test ./internal/config -run Schema

func schemaBlocks() map[string]keys {
	d := new(decoder)
	return map[string]keys{
		"sandbox": d.sandboxKeys(new(Sandbox), new(Launcher)), "launcher": d.launcherKeys(new(Launcher)),
		"sandbox.ownership": d.ownershipKeys(new(Ownership)), "sandbox.mounts": d.mountKeys(new(Mount)),
		"sandbox.secrets": d.secretKeys(new(secret.Secret)), "sandbox.resources": d.resourceKeys(new(Resources)),
		"sandbox.network": d.networkKeys(new(Network)), "sandbox.network.requests": d.requestKeys(new(allowlist.RequestRule)),
		"sandbox.network.limits": d.limitKeys(new(proxyconf.Limits)), "launcher.clients": d.clientKeys(new(Client)),
	}
}

var (
	listKeys = strings.Fields(`mounts secrets requests clients hosts methods paths mount_roots extra_paths exposed_ports presets
		allow_domains deny_domains allow_private allow_addresses host_ports dns_servers upstream_proxy_except`)
	choices = map[string]string{
		"runtime": "docker process", "profile": "auto aio plain", "overflow_policy": "wait reject burst", "type": "memory redis",
		"mode": "allowlist isolated open", "approval": "prompt deny",
	}
)

// meaning returns the last cell of the manual's row for a key.
func meaning(t *testing.T, parent, key string) string {
	_, section, _ := strings.Cut(manual(), "### `"+parent+"`\n")
	section, _, _ = strings.Cut(section, "\n#")
	row := regexp.MustCompile("(?m)^\\| `" + key + "` .*\\| ?([^|]*?) ?\\|$").FindStringSubmatch(section)
	if row == nil {
		t.Errorf("the manual has no row for %s under %s", key, parent)
		return ""
	}
	return regexp.MustCompile(`\[([^]]*)\]\([^)]*\)`).ReplaceAllString(row[1], "$1")
}

func schemaOf(t *testing.T, path string) block {
	key := path[strings.LastIndex(path, ".")+1:]
	scalar := block{"$ref": "#/$defs/value"}
	s := block{"$ref": "#/$defs/value"}
	if known, ok := schemaBlocks()[path]; ok {
		properties := block{}
		for name := range known {
			child := block{"description": "DeerFlow's; it has no effect here"}
			if path != "sandbox" || !slices.Contains(ignoredKeys, name) && name != "allow_host_bash" {
				child = schemaOf(t, path+"."+name)
				child["description"] = meaning(t, path, name)
			}
			properties[name] = child
		}
		s = block{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	} else if words := strings.Fields(choices[key]); len(words) > 0 {
		anyCase := regexp.MustCompile(`[a-z]`).ReplaceAllStringFunc(strings.Join(words, "|"), func(c string) string { return "[" + c + strings.ToUpper(c) + "]" })
		s = block{"type": []string{"string", "null"}, "examples": words, "pattern": `^(\$.*|` + anyCase + `)$`}
	} else if key == "environment" {
		s = block{"type": []string{"object", "null"}, "additionalProperties": scalar}
	}
	if !slices.Contains(listKeys, key) {
		return s
	}
	return block{"anyOf": []block{{"type": "array", "items": s}, s}}
}

func TestSchemaIsCurrent(t *testing.T) {
	want := append(must(json.MarshalIndent(block{
		"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Sallyport's config file", "type": []string{"object", "null"},
		"properties": block{"sandbox": schemaOf(t, "sandbox"), "launcher": schemaOf(t, "launcher")},
		"$defs":      block{"value": block{"type": []string{"string", "number", "boolean", "null"}}},
	}, "", " ")), '\n')
	if os.Getenv("UPDATE_GOLDEN") != "" {
		wantEqual(t, os.WriteFile(SchemaName, want, 0o644), nil)
	} else if !bytes.Equal(Schema, want) {
		t.Error("the schema is out of date; see the top of this file")
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	var schema jsonschema.Schema
	wantEqual(t, json.Unmarshal(Schema, &schema), nil)
	resolved := must(schema.Resolve(nil))
	// The starter's commented settings must hold too.
	uncommented := regexp.MustCompile(`(?m)^( *)# ( *(- |[a-z_]+:( [\[{0-9h].*)?$))`).ReplaceAllString(string(Starter), "$1$2")
	if !strings.Contains(uncommented, "\n  secrets:") {
		t.Fatalf("nothing was uncommented:\n%s", uncommented)
	}
	samples := []string{
		fullText(), string(Starter), strings.ReplaceAll(uncommented, "$API_TOKEN", "$SECRET"),
		"sandbox: {network: {mode: shut}}", "sandbox: {net: {}}", "sandbox: {image: [a, b]}", "launcher: {clients: [{title: a}]}",
	}
	for _, variant := range []string{"letter case", "empty entries", "quoted numbers", "units", "one entry"} {
		samples = append(samples, savedVariants()[variant])
	}
	for i, text := range samples {
		var document any
		wantEqual(t, yaml.Unmarshal([]byte(text), &document), nil)
		_, loadErr := decodeText(text)
		if schemaErr := resolved.Validate(document); (loadErr == nil) != (schemaErr == nil) || i < 3 && loadErr != nil {
			t.Errorf("the loader says %v, and the schema %v, of:\n%s", loadErr, schemaErr, text)
		}
	}
}
