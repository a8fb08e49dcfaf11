package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// unmarshal decodes a request's body. As in JSON Schema, 1500.0 and 1.5e3 are integers too:
// a client whose language has only floats writes them so.
func unmarshal(body []byte, into any) error {
	err := unmarshalStrictly(body, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && strings.HasPrefix(mismatch.Value, "number ") {
		return unmarshalStrictly(withPlainIntegers(body), into)
	}
	return err
}

func unmarshalStrictly(body []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// withPlainIntegers writes each whole number in body as digits alone, unless a float may have rounded it.
func withPlainIntegers(body []byte) []byte {
	const maxExact = 1<<53 - 1
	tokens := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	plain, copied := make([]byte, 0, len(body)), 0
	for {
		token, err := tokens.ReadToken()
		if err != nil { // the end, or what the caller's decoder reports
			return append(plain, body[copied:]...)
		}
		if token.Kind() != '0' {
			continue
		}
		literal, end := token.String(), int(tokens.InputOffset())
		if f, err := strconv.ParseFloat(literal, 64); err == nil && f == math.Trunc(f) && math.Abs(f) <= maxExact {
			plain = strconv.AppendInt(append(plain, body[copied:end-len(literal)]...), int64(f), 10)
			copied = end
		}
	}
}
