package mount

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

const maxGitFile = 4 << 20

// readSmallFile returns the text of a regular file, and "" for anything else. It
// cannot be made to block on a pipe or to read without end.
func readSmallFile(file hostFile) (string, error) {
	if file.info == nil || !file.info.Mode().IsRegular() {
		return "", nil
	}
	if file.info.Size() > maxGitFile {
		return "", fmt.Errorf("%s is larger than %d bytes", file.path, maxGitFile)
	}
	f, err := os.OpenFile(file.path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", changed(file.path)
	}
	text, err := io.ReadAll(io.LimitReader(f, file.info.Size()))
	return string(text), err
}

// setting is one line of a git config file. Its key is "section.name" in lower
// case, without any subsection.
type setting struct{ key, value string }

// parseGitConfig reads the syntax of git-config(1). Git itself is not asked,
// since the file may be hostile and git may not be installed. What git would
// reject is skipped.
func parseGitConfig(text string) []setting {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	var settings []setting
	var section string
	for {
		text = strings.TrimLeft(text, " \t\r\n")
		if text == "" {
			return settings
		}
		if text[0] == '[' {
			section, text = parseSection(text[1:])
			continue
		}
		name, rest := cutName(text)
		var value string
		if after, ok := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "="); ok && name != "" {
			value, text = parseValue(after)
		} else {
			_, text, _ = strings.Cut(rest, "\n")
		}
		if name != "" {
			settings = append(settings, setting{section + "." + name, value})
		}
	}
}

func cutName(text string) (name, rest string) {
	rest = strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-")
	return strings.ToLower(text[:len(text)-len(rest)]), rest
}

// parseSection reads a header after its "[". A setting may follow on the same line.
func parseSection(text string) (section, rest string) {
	section, text = cutName(text)
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == ']' && !quoted, c == '\n':
			return section, text[i+1:]
		}
	}
	return section, ""
}

var gitEscapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

// parseValue reads a value after its "=".
func parseValue(text string) (value, rest string) {
	var out []byte
	kept, quoted := 0, false // out[kept:] is unquoted space, which is dropped at the end
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(out[:kept]), rest
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			out = append(out, gitEscapes[text[i]]...)
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	return string(out[:kept]), ""
}
