package record

import (
	"strconv"
	"strings"
)

// HostSearch is what a person typed to find a host: any part of its name, perhaps with a port.
type HostSearch struct {
	Text string // all of it, since the last group of an IPv6 address can look like a port
	Name string // what stands before the port
	Port uint16 // 0 if there is none
}

// ParseHostSearch accepts any text.
func ParseHostSearch(text string) HostSearch {
	s := HostSearch{Text: strings.ToLower(text)}
	if colon := strings.LastIndexByte(s.Text, ':'); colon >= 0 {
		if port, err := strconv.ParseUint(s.Text[colon+1:], 10, 16); err == nil && !strings.HasSuffix(s.Text[:colon], ":") {
			s.Name, s.Port = strings.Trim(s.Text[:colon], "[]"), uint16(port)
		}
	}
	return s
}

// Matches reports whether s finds r.
func (s HostSearch) Matches(r Record) bool {
	return strings.Contains(r.Host, s.Text) || s.Port != 0 && r.Port == s.Port && strings.Contains(r.Host, s.Name)
}
