package screen

import (
	"fmt"
	"strconv"
	"strings"
)

// colour is 0 for the default. Otherwise its top byte says what the rest is.
type colour uint32

const (
	basic   colour = 1 << 24 // the parameter that chose it
	indexed colour = 2 << 24
	direct  colour = 3 << 24 // red, green and blue
)

// style is the default when it is zero.
type style struct {
	fg, bg, underlineColour colour
	attributes              uint16 // bit n is set by parameter n, from 1 to 9
	underline               uint8  // its shape
}

// attributesOff gives the attributes that a parameter turns off.
var attributesOff = map[int]uint16{22: 1<<1 | 1<<2, 23: 1 << 3, 25: 1<<5 | 1<<6, 27: 1 << 7, 28: 1 << 8, 29: 1 << 9}

// apply takes the parameters of an SGR sequence.
func (s *style) apply(params string) {
	for fields := strings.Split(params, ";"); len(fields) > 0; fields = fields[1:] {
		first, parts, hasParts := strings.Cut(fields[0], ":")
		switch n := number(first); {
		case n == 0:
			*s = style{}
		case n == 4 && hasParts:
			s.underline = uint8(min(number(parts), 5))
		case n == 4:
			s.underline = 1
		case n <= 9:
			s.attributes |= 1 << n
		case n == 21:
			s.underline = 2
		case n == 24:
			s.underline = 0
		case n <= 29:
			s.attributes &^= attributesOff[n]
		case n == 39, n == 49, n == 59:
			*s.colour(n) = 0
		case (n == 38 || n == 48 || n == 58) && hasParts:
			spec := strings.Split(parts, ":")
			if len(spec) > 4 {
				spec = append(spec[:1], spec[2:]...) // without the colour space
			}
			*s.colour(n), _ = readColour(spec)
		case n == 38, n == 48, n == 58:
			var used int
			*s.colour(n), used = readColour(fields[1:])
			fields = fields[used:]
		case n <= 47, n >= 90 && n <= 107 && n%10 <= 7:
			*s.colour(n) = basic | colour(n)
		}
	}
}

// colour returns the colour that parameter n is about.
func (s *style) colour(n int) *colour {
	switch n / 10 {
	case 3, 9:
		return &s.fg
	case 5:
		return &s.underlineColour
	}
	return &s.bg
}

func number(digits string) int {
	if digits == "" {
		return 0
	}
	n, _ := strconv.Atoi(digits) // what is too large counts as the largest
	return n
}

func readColour(spec []string) (c colour, used int) {
	part := func(i int) colour { return colour(min(number(spec[i]), 255)) }
	switch {
	case len(spec) >= 2 && spec[0] == "5":
		return indexed | part(1), 2
	case len(spec) >= 4 && spec[0] == "2":
		return direct | part(1)<<16 | part(2)<<8 | part(3), 4
	}
	return 0, len(spec)
}

// appendTo appends the sequence that sets s, whatever was set before.
func (s style) appendTo(b []byte) []byte {
	b = append(b, "\x1b[0"...)
	for n := 1; n <= 9; n++ {
		if s.attributes&(1<<n) != 0 {
			b = append(b, ';', byte('0'+n))
		}
	}
	if s.underline == 1 {
		b = append(b, ";4"...)
	} else if s.underline > 1 {
		b = append(b, ';', '4', ':', '0'+s.underline)
	}
	b = s.bg.appendTo(s.fg.appendTo(b, 38), 48)
	return append(s.underlineColour.appendTo(b, 58), 'm')
}

func (c colour) appendTo(b []byte, param int) []byte {
	switch c &^ 0xffffff {
	case basic:
		return fmt.Appendf(b, ";%d", uint8(c))
	case indexed:
		return fmt.Appendf(b, ";%d;5;%d", param, uint8(c))
	case direct:
		return fmt.Appendf(b, ";%d;2;%d;%d;%d", param, uint8(c>>16), uint8(c>>8), uint8(c))
	}
	return b
}
