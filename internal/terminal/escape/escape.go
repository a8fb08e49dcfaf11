// Package escape splits what a program writes to a terminal into text and whole escape sequences.
// It follows the state machine of DEC's terminals, for UTF-8. Its input is hostile.
package escape

import (
	"bytes"
	"unicode/utf8"
)

// The control characters that start, end or cancel a sequence.
const (
	BEL = 0x07
	ESC = 0x1b
	can = 0x18
	sub = 0x1a
	del = 0x7f
)

const (
	maxSequence = 256 // bytes of anything but a string
	maxParams   = 32
	maxParam    = 65535
)

// Kind is the kind of a Token.
type Kind int

// The kinds of Token.
const (
	Invalid Kind = iota // bytes that are not UTF-8, or a C1 control
	Text                // whole characters, none of them a control
	Control             // one C0 control or DEL, never ESC
	Short               // ESC, any intermediate bytes, and a final byte
	CSI
	String // OSC, DCS, APC, PM, SOS, or screen's title
	Broken // the start of a sequence that the next byte has cancelled
)

// Token is text or one whole sequence. Its slices are valid only until the next token.
type Token struct {
	Kind Kind
	Raw  []byte
	// Name is a sequence without ESC, [ and parameters, as "?h" or "(0". That of a String is the
	// byte after ESC. It is empty for a CSI whose parameters are malformed or out of range.
	Name   string
	Params []int  // of a CSI, without the parts after a colon; one that is left out is 0
	Data   []byte // a CSI's parameters as they were written, or what a String holds
}

// Param returns parameter i, or otherwise if that is missing or 0.
func (t *Token) Param(i, otherwise int) int {
	if i < len(t.Params) && t.Params[i] != 0 {
		return t.Params[i]
	}
	return otherwise
}

type state int

const (
	inGround state = iota
	inCharacter
	inShort
	inCSI
	inString
	inStringEnd // after an ESC in a string
)

// Scanner keeps an unfinished character or sequence from one Scan to the next. A sequence that is
// too long gives no token. So a terminal that is sent only tokens, and no Broken one, is never left inside one.
type Scanner struct {
	MaxString int // bytes

	state   state
	pending []byte
	tooLong bool
	token   Token
	params  [maxParams]int
}

// Scan calls emit for each token that p completes.
func (s *Scanner) Scan(p []byte, emit func(*Token)) {
	for len(p) > 0 {
		var n int
		switch s.state {
		case inGround:
			n = s.ground(p, emit)
		case inCharacter:
			n = s.character(p[0], emit)
		case inShort, inCSI:
			n = s.sequence(p[:1], emit)
		case inString:
			n = s.string(p, emit)
		case inStringEnd:
			n = s.stringEnd(p[:1], emit)
		}
		p = p[n:]
	}
}

func (s *Scanner) plain(kind Kind, raw []byte, emit func(*Token)) int {
	s.token = Token{Kind: kind, Raw: raw}
	emit(&s.token)
	return len(raw)
}

func (s *Scanner) begin(next state, first byte) {
	if cap(s.pending) > maxSequence {
		s.pending = nil // a long string does not keep its memory
	}
	s.state, s.pending, s.tooLong = next, append(s.pending[:0], first), false
}

func (s *Scanner) keep(p []byte, limit int) {
	if s.tooLong = s.tooLong || len(s.pending)+len(p) > limit; !s.tooLong {
		s.pending = append(s.pending, p...)
	}
}

// TextLen returns how much of the start of p is whole characters that are not controls.
func TextLen(p []byte) (n int) {
	for n < len(p) {
		if p[n] >= ' ' && p[n] < del {
			n++
			continue
		}
		r, size := utf8.DecodeRune(p[n:])
		if size == 1 || r < 0xa0 {
			break
		}
		n += size
	}
	return n
}

func (s *Scanner) ground(p []byte, emit func(*Token)) int {
	switch n := TextLen(p); {
	case n > 0:
		return s.plain(Text, p[:n], emit)
	case p[0] == ESC:
		s.begin(inShort, ESC)
	case p[0] < utf8.RuneSelf:
		s.plain(Control, p[:1], emit)
	case !utf8.FullRune(p):
		s.begin(inCharacter, p[0])
	default:
		_, size := utf8.DecodeRune(p)
		return s.plain(Invalid, p[:size], emit)
	}
	return 1
}

func (s *Scanner) character(b byte, emit func(*Token)) int {
	if utf8.RuneStart(b) {
		s.state = inGround
		s.plain(Invalid, s.pending, emit)
		return 0
	}
	if s.pending = append(s.pending, b); utf8.FullRune(s.pending) {
		kind := Invalid
		if TextLen(s.pending) > 0 {
			kind = Text
		}
		s.state = inGround
		s.plain(kind, s.pending, emit)
	}
	return 1
}

func (s *Scanner) sequence(one []byte, emit func(*Token)) int {
	b, second := one[0], s.state == inShort && len(s.pending) == 1
	switch {
	case b == ESC, b == can, b == sub, b > del:
		s.finish(Token{Kind: Broken}, emit)
		return 0
	case b < ' ' || b == del: // a terminal obeys it, and goes on with the sequence
		return s.plain(Control, one, emit)
	}
	s.keep(one, maxSequence)
	switch {
	case second && b == '[':
		s.state = inCSI
	case second && bytes.ContainsAny(one, "]P_^Xk"):
		s.state = inString
	case s.state == inShort && b >= '0':
		s.finish(Token{Kind: Short, Name: string(s.pending[1:])}, emit)
	case b >= '@':
		s.finish(s.parseCSI(), emit)
	}
	return 1
}

func (s *Scanner) finish(t Token, emit func(*Token)) {
	s.state, s.token = inGround, t
	if s.token.Raw = s.pending; !s.tooLong {
		emit(&s.token)
	}
}

func (s *Scanner) parseCSI() Token {
	body, start := s.pending[2:], 0
	if body[0] >= '<' && body[0] <= '?' {
		start = 1
	}
	end := start
	for end < len(body) && body[end] >= '0' && body[end] <= ';' {
		end++
	}
	t := Token{Kind: CSI, Data: body[start:end], Params: s.params[:0]}
	for field := range bytes.SplitSeq(t.Data, []byte(";")) {
		whole, _, hasParts := bytes.Cut(field, []byte(":"))
		n := 0
		for _, digit := range whole {
			n = min(n*10+int(digit-'0'), maxParam+1)
		}
		if n > maxParam || len(t.Params) == maxParams || hasParts && body[len(body)-1] != 'm' {
			return Token{Kind: CSI}
		}
		t.Params = append(t.Params, n)
	}
	if len(body)-end > 2 || len(body)-end == 2 && body[end] >= '0' {
		return Token{Kind: CSI}
	}
	t.Name = string(body[:start]) + string(body[end:])
	return t
}

func (s *Scanner) string(p []byte, emit func(*Token)) int {
	n := 0
	for n < len(p) && p[n] != ESC && p[n] != can && p[n] != sub && (p[n] != BEL || s.pending[1] != ']') {
		n++
	}
	s.keep(p[:n], s.MaxString)
	switch {
	case n == len(p):
		return n
	case p[n] == ESC:
		s.state = inStringEnd
	case p[n] == BEL:
		s.finishString("\a", emit)
	default:
		s.breakString(emit)
		return n
	}
	return n + 1
}

func (s *Scanner) stringEnd(one []byte, emit func(*Token)) int {
	if one[0] != '\\' {
		s.breakString(emit)
		s.begin(inShort, ESC)
		return 0
	}
	s.finishString("\x1b\\", emit)
	return 1
}

// breakString gives the token a String's Name and Data, since some terminals obey what they have so far.
func (s *Scanner) breakString(emit func(*Token)) {
	s.finish(Token{Kind: Broken, Name: string(s.pending[1:2]), Data: s.pending[2:]}, emit)
}

func (s *Scanner) finishString(end string, emit func(*Token)) {
	s.pending = append(s.pending, end...)
	s.finish(Token{Kind: String, Name: string(s.pending[1:2]), Data: s.pending[2 : len(s.pending)-len(end)]}, emit)
}
