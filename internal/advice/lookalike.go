package advice

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
	"golang.org/x/text/unicode/norm"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
)

const (
	rulesPerEnd = 1000
	// minTypo is the shortest name in which one wrong letter is suspicious.
	// Shorter ones often differ by a letter and have nothing to do with each other.
	minTypo = 6
)

func lookalike(h allowlist.Host, allowed []allowlist.Rule) string {
	if len(allowed) > 2*rulesPerEnd {
		allowed = slices.Concat(allowed[:rulesPerEnd], allowed[len(allowed)-rulesPerEnd:])
	}
	domain := approval.Domain(h)
	shape, sub := skeleton(domain), "."+strings.TrimSuffix(h.String(), domain)
	message := ""
	for _, r := range allowed {
		known := approval.Domain(r.Host)
		switch {
		case known == domain:
			return ""
		case message != "" || isShared(known):
		case resembles(shape, skeleton(known)):
			message = fmt.Sprintf("This looks like %s, which is allowed, but it is a different domain.", known)
		case strings.Contains(sub, "."+known+".") || strings.Contains("."+h.String(), "."+known+"-"):
			message = fmt.Sprintf("This name contains %s, which is allowed, but it belongs to %s.", known, domain)
		}
	}
	return message
}

// resembles compares the skeletons of two registrable domains.
func resembles(a, b string) bool {
	nameA, suffixA, _ := strings.Cut(a, ".")
	nameB, suffixB, _ := strings.Cut(b, ".")
	if nameA == nameB {
		// example.co imitates example.com; example.io is more often the same owner's.
		return oneEditAtMost(suffixA, suffixB)
	}
	return suffixA == suffixB && max(len(nameA), len(nameB)) >= minTypo && oneEditAtMost(nameA, nameB)
}

// confusables folds letters that are easily taken for each other: digits, pairs, and
// the Cyrillic, Greek and Armenian letters that pass for Latin ones.
var confusables = strings.NewReplacer(strings.Fields(`
	0 o  1 l  i l  rn m  vv w  ı l  ł l  ø o  đ d  ɡ g  ɑ a  ɩ l
	а a  ь b  с c  ԁ d  е e  һ h  і l  ј j  к k  ӏ l  м m  п n  о o  р p  ԛ q  г r  ѕ s  т t  ѵ v  ԝ w  х x  у y
	α a  ε e  η n  ι l  κ k  ν v  ο o  ρ p  τ t  υ u  χ x  γ y  ω w
	ց g  հ h  ո n  օ o  զ q  ս u`)...)

// skeleton returns a form that names share if they look the same.
func skeleton(domain string) string {
	if strings.Contains(domain, "xn--") {
		shown, _ := idna.ToUnicode(domain) // on error, as much as could be decoded
		domain = strings.Map(func(c rune) rune {
			if unicode.IsMark(c) {
				return -1
			}
			return c
		}, norm.NFD.String(shown))
	}
	return confusables.Replace(domain)
}

// oneEditAtMost reports whether adding, dropping, changing or swapping one letter turns a into b.
func oneEditAtMost(a, b string) bool {
	x, y := []rune(a), []rune(b)
	for len(x) > 0 && len(y) > 0 && x[0] == y[0] {
		x, y = x[1:], y[1:]
	}
	for len(x) > 0 && len(y) > 0 && x[len(x)-1] == y[len(y)-1] {
		x, y = x[:len(x)-1], y[:len(y)-1]
	}
	return len(x) <= 1 && len(y) <= 1 || len(x) == 2 && len(y) == 2 && x[0] == y[1] && x[1] == y[0]
}
