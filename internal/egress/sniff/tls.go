package sniff

import "golang.org/x/crypto/cryptobyte"

const (
	recordChangeCipher = 20
	recordAlert        = 21
	recordHandshake    = 22
	recordHeartbeat    = 24
	recordHeader       = 5
	maxRecord          = 1 << 14

	typeClientHello = 1
	extServerName   = 0
)

// classifyTLS examines bytes that start with a TLS record type.
func classifyTLS(b []byte) Result {
	if len(b) < 3 && (len(b) == 1 || b[1] == 3) {
		return Result{Protocol: TLS, Certainty: Likely}
	}
	// Some servers ignore the record's version, and skip warnings that come
	// before the hello. Other protocols also start with such bytes, so without
	// the usual version only a warning or the start of a hello counts as TLS.
	usual := b[1] == 3
	malformed, incomplete := raw, Result{Protocol: TLS, Certainty: Possible}
	if usual {
		malformed, incomplete.Certainty = Result{Protocol: TLS, Certainty: Settled, Malformed: true}, Partial
	}
	switch {
	case b[0] == recordAlert && !usual:
		return classifyWarning(b)
	case b[0] != recordHandshake:
		return malformed
	}
	hello, ok := reassemble(b)
	switch {
	case !ok && startsHello(b):
		return Result{Protocol: TLS, Certainty: Settled, Malformed: true}
	case !ok:
		return malformed
	case hello == nil:
		return incomplete
	}
	name, ok := serverName(hello)
	return Result{Protocol: TLS, Certainty: Settled, Name: name, Malformed: !ok}
}

// startsHello reports whether b's first record opens a ClientHello of a size that
// a server would read. What breaks it off may be a record that the server skips.
func startsHello(b []byte) bool {
	size := int(b[3])<<8 | int(b[4])
	return size > 0 && size <= maxRecord && b[recordHeader] == typeClientHello &&
		(size == 1 || b[recordHeader+1] <= MaxOpening>>16)
}

func classifyWarning(b []byte) Result {
	const warning = "\x00\x02\x01" // the record's length and the alert's level
	got := b[min(3, len(b)):min(3+len(warning), len(b))]
	switch {
	case string(got) != warning[:len(got)]:
		return raw
	case len(got) < len(warning):
		return Result{Protocol: TLS, Certainty: Possible}
	}
	return Result{Protocol: TLS, Certainty: Settled, Malformed: true}
}

// reassemble returns the body of the ClientHello that b's records carry, or nil
// if it has not all arrived. ok is false if they carry something else.
func reassemble(b []byte) (hello []byte, ok bool) {
	var message []byte
	for len(b) >= recordHeader {
		size := int(b[3])<<8 | int(b[4])
		if b[0] != recordHandshake || size == 0 || size > maxRecord {
			return nil, false
		}
		end := min(recordHeader+size, len(b))
		message, b = append(message, b[recordHeader:end]...), b[end:]
		if len(message) > 0 && message[0] != typeClientHello {
			return nil, false
		}
		if len(message) < 4 {
			continue
		}
		length := int(message[1])<<16 | int(message[2])<<8 | int(message[3])
		if length > MaxOpening {
			return nil, false
		}
		if len(message) >= 4+length {
			return message[4 : 4+length], true
		}
	}
	return nil, true
}

// serverName returns a hello's SNI, which is empty if it has none. Two names
// are an error, since the server might choose the other.
func serverName(hello cryptobyte.String) (name string, ok bool) {
	var skipped, extensions cryptobyte.String
	if !hello.Skip(2+32) || // version and random
		!hello.ReadUint8LengthPrefixed(&skipped) || // session id
		!hello.ReadUint16LengthPrefixed(&skipped) || // cipher suites
		!hello.ReadUint8LengthPrefixed(&skipped) { // compression methods
		return "", false
	}
	if hello.Empty() {
		return "", true
	}
	if !hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty() {
		return "", false
	}
	for !extensions.Empty() {
		var kind uint16
		var nameType uint8
		var body, list, host cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&body) {
			return "", false
		}
		if kind != extServerName {
			continue
		}
		if name != "" || !body.ReadUint16LengthPrefixed(&list) || !body.Empty() ||
			!list.ReadUint8(&nameType) || nameType != 0 ||
			!list.ReadUint16LengthPrefixed(&host) || host.Empty() || !list.Empty() {
			return "", false
		}
		name = string(host)
	}
	return name, true
}
