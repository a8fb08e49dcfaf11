package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sallyport/internal/allowlist"
)

// Extend returns l's text with those of the allow, deny and request rules of more that it
// lacks, and how many that is. Comments and line ends stay; empty lines do not.
func (l Layer) Extend(more allowlist.Spec) (text []byte, added int, err error) {
	outline, err := l.Outline()
	if err != nil {
		return nil, 0, err
	}
	source, _ := new(decoder).text(l.Text) // it has just been read
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(source), &doc); err != nil || refers(&doc) {
		return nil, 0, fmt.Errorf("%s has aliases, which an edit could break; print the rules, and add them by hand", l.Name)
	}
	var out bytes.Buffer
	if len(doc.Content) == 0 || isNull(doc.Content[0]) { // it has at most comments
		for line := range strings.Lines(source) {
			if strings.HasPrefix(strings.TrimSpace(line), "#") {
				out.WriteString(strings.TrimSpace(line) + "\n")
			}
		}
		doc = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	if added = (&Draft{doc.Content[0]}).addMissing(outline.Sandbox.Network.Spec, more); added == 0 {
		return l.Text, 0, nil
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(&doc), encoder.Close()); err != nil {
		return nil, 0, err
	}
	crlf := bytes.Contains(l.Text, []byte("\r\n"))
	if l.Text = out.Bytes(); crlf {
		l.Text = bytes.ReplaceAll(l.Text, []byte("\n"), []byte("\r\n"))
	}
	_, err = l.Outline()
	return l.Text, added, err
}

func refers(n *yaml.Node) bool {
	return n.Kind == yaml.AliasNode || n.ShortTag() == mergeTag || slices.ContainsFunc(n.Content, refers)
}

func (d *Draft) addMissing(has, more allowlist.Spec) (added int) {
	add := func(key string, has, more []allowlist.Rule) {
		for _, r := range appendNew(has, more...)[len(has):] {
			d.Add("sandbox.network."+key, r.String(), "")
			added++
		}
	}
	add("allow_domains", has.Allow, more.Allow)
	add("deny_domains", has.Deny, more.Deny)
	for _, r := range more.Requests {
		if slices.ContainsFunc(has.Requests, func(other allowlist.RequestRule) bool { return other.String() == r.String() }) {
			continue
		}
		d.Add("sandbox.network.requests", "", "")
		list := d.at("sandbox.network.requests").Content
		_ = list[len(list)-1].Encode(showKeys(requestKeys(&r))) // it holds only strings
		list[len(list)-1].Style = yaml.FlowStyle
		added++
	}
	return added
}
