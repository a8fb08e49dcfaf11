package advice

import (
	"strings"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
)

const (
	minRandom    = 16 // shorter runs are mostly the ids of servers, and carry little
	maxWord      = 32
	maxSubdomain = 80
)

// random warns of encoded data below the registrable domain, where whoever
// connects may choose the labels freely.
func random(h allowlist.Host) string {
	sub := strings.TrimSuffix(h.String(), approval.Domain(h))
	suspect := len(sub) > maxSubdomain
	for label := range strings.SplitSeq(sub, ".") {
		if strings.HasPrefix(label, "xn--") {
			continue
		}
		for run := range strings.FieldsFuncSeq(label, func(c rune) bool { return c == '-' || c == '_' }) {
			suspect = suspect || looksEncoded(run)
		}
	}
	if !suspect {
		return ""
	}
	return "Part of this name looks like encoded data. Looking it up is enough to deliver that to the domain's owner."
}

// looksEncoded tells hex, base32 and the like from words run together.
func looksEncoded(run string) bool {
	if len(run) < minRandom {
		return false
	}
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	var vowels, switches int
	for i := range len(run) {
		if strings.IndexByte("aeiouy", run[i]) >= 0 {
			vowels++
		}
		if i > 0 && isDigit(run[i]) != isDigit(run[i-1]) {
			switches++
		}
	}
	return len(run) > maxWord || switches >= 4 || 5*vowels < len(run)
}
