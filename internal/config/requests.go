package config

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"sallyport/internal/allowlist"
)

func (d *decoder) requestKeys(r *allowlist.RequestRule) keys {
	return keys{
		"host":    scalar(d, &r.Host, allowlist.ParseRule),
		"methods": narrowing(d, &r.Methods, allowlist.ParseMethod),
		"paths":   narrowing(d, &r.Paths, allowlist.ParseGlob),
	}
}

// narrowing is list for a key whose absence allows everything, and which therefore
// may not turn out empty.
func narrowing[T comparable](d *decoder, dst *[]T, parse func(string) (T, error)) reader {
	return func(f field) error {
		if err := list(d, dst, parse)(f); err != nil || len(*dst) > 0 {
			return err
		}
		return d.fail(f, hint("the list is empty; name some, or leave the key out to allow all"))
	}
}

func (d *decoder) requests(dst *[]allowlist.RequestRule) reader {
	return d.inspecting(`write a rule like {host: api.example.com, methods: [GET], paths: ["/v1/**"]}`, func(item field) error {
		var r allowlist.RequestRule
		if err := d.block(d.requestKeys(&r))(item); err != nil {
			return err
		}
		if r.Host.Host.IsZero() {
			return d.fail(item, hint("a rule needs a host, like api.example.com"))
		}
		*dst = append(*dst, r)
		return nil
	})
}

// inspecting returns a reader for a list of mappings that each make a host inspected.
func (d *decoder) inspecting(example hint, read reader) reader {
	return func(f field) error {
		for _, item := range entries(f) {
			switch {
			case isNull(item.node):
			case d.view == networkOnly:
				return d.fail(item, hint("the proxy alone has no sandbox to trust its certificates, so it cannot enforce this; remove it, or use launcher run"))
			case item.node.Kind != yaml.MappingNode:
				return d.fail(item, example)
			default:
				if err := read(item); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// badRequestRule finds what a null in JSON leaves unparsed.
func badRequestRule(r allowlist.RequestRule) bool {
	return r.Host.Host.IsZero() || slices.Contains(r.Methods, "") || slices.Contains(r.Paths, "")
}

func redactedRequests(rules []allowlist.RequestRule) []block {
	out := make([]block, len(rules))
	for i, r := range rules {
		if out[i] = (block{"host": r.Host.String()}); len(r.Methods) > 0 {
			out[i]["methods"] = texts(r.Methods)
		}
		if len(r.Paths) > 0 {
			out[i]["paths"] = texts(r.Paths)
		}
	}
	return out
}
