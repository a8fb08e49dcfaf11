package files

import (
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// Path is a path in the sandbox: absolute, or relative to the workspace. It may hold
// any byte but NUL. In JSON a byte that is not UTF-8 is one of the lone surrogates
// \udc80 to \udcff, as in Python's file names.
type Path string

// MarshalJSON implements json.Marshaler.
func (p Path) MarshalJSON() ([]byte, error) {
	out := []byte{'"'}
	for s := string(p); s != ""; {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\udc%02x`, s[0])
		case r < ' ':
			out = fmt.Appendf(out, `\u%04x`, r)
		case r == '"' || r == '\\':
			out = append(out, '\\', s[0])
		default:
			out = append(out, s[:size]...)
		}
		s = s[size:]
	}
	return append(out, '"'), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Path) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*string)(p)); err != nil || data[0] != '"' {
		return err
	}
	// The standard decoder gets the stretches between the lone surrogates.
	var path []byte
	start := 1
	flush := func(end int) error {
		var part string
		err := json.Unmarshal([]byte(`"`+string(data[start:end])+`"`), &part)
		path = append(path, part...)
		return err
	}
	paired := -1 // where the second half of a pair would be
	for i := 1; i < len(data); i++ {
		if data[i] != '\\' {
			continue
		}
		i++
		if data[i] != 'u' {
			continue
		}
		unit, err := strconv.ParseUint(string(data[i+1:i+5]), 16, 16)
		switch {
		case err != nil:
			return err
		case unit >= 0xd800 && unit < 0xdc00:
			paired = i + 6
		case unit >= 0xdc80 && unit <= 0xdcff && i != paired:
			if err := flush(i - 1); err != nil {
				return err
			}
			path, start = append(path, byte(unit)), i+5
		}
	}
	if start == 1 {
		return nil
	}
	err := flush(len(data) - 1)
	*p = Path(path)
	return err
}
