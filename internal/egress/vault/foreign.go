package vault

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// Names are compared in lower case and without punctuation.
var (
	// credentialWords mark a header, wherever they stand in its name.
	credentialWords = []string{"auth", "token", "secret", "password", "credential", "apikey", "accesskey", "subscriptionkey"}
	// credentialParameters are whole names, since paging has tokens too.
	credentialParameters = []string{
		"key", "apikey", "token", "accesstoken", "apitoken", "authtoken", "privatetoken", "jobtoken", "oauthtoken", "auth",
		"authorization", "password", "clientsecret", "sig", "signature", "awsaccesskeyid", "xamzcredential", "xgoogcredential",
	}
)

// maxLabel is the longest word that may stand beside a placeholder as a scheme or a
// user's name, like "x-access-token". A longer one could be a key itself.
const maxLabel = 19

// foreign names a part of r that holds a credential other than one of own.
func foreign(r Request, own []string) string {
	for name, values := range r.Header {
		bare := letters(name)
		credential := slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(bare, word) })
		for _, value := range values {
			label := strings.HasSuffix(bare, "authtype") && len(value) <= maxLabel // as npm sends with every request
			if credential && !label && !isOwn(name, value, own) {
				return fmt.Sprintf("header %.64q", name)
			}
			if name == "Sec-Websocket-Protocol" && foreignSubprotocol(value, own) {
				return "websocket subprotocol"
			}
		}
	}
	for pair := range strings.FieldsFuncSeq(r.Query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		if decoded, err := url.QueryUnescape(name); err == nil {
			name = decoded
		}
		if bare := letters(name); slices.Contains(credentialParameters, bare) {
			return fmt.Sprintf("parameter %q", bare)
		}
	}
	return ""
}

// isOwn reports whether a header's value is empty, or a placeholder with nothing
// beside it that a host could take as the credential instead.
func isOwn(name, value string, own []string) bool {
	if _, plain, ok := basic(name, value); ok {
		user, password, _ := strings.Cut(plain, ":")
		return slices.Contains(own, user) && (len(password) <= maxLabel || slices.Contains(own, password)) ||
			slices.Contains(own, password) && (len(user) <= maxLabel || strings.Contains(user, "@"))
	}
	if scheme, rest, ok := strings.Cut(value, " "); ok && len(scheme) <= maxLabel {
		value = strings.TrimLeft(rest, " ")
	}
	return value == "" || slices.Contains(own, value)
}

// foreignSubprotocol finds a key where browsers, which cannot set headers, put it.
func foreignSubprotocol(list string, own []string) bool {
	for protocol := range strings.SplitSeq(list, ",") {
		bare := letters(protocol)
		if (strings.Contains(bare, "apikey") || strings.Contains(bare, "bearer") || strings.Contains(bare, "token")) &&
			!slices.Contains(own, strings.TrimSpace(protocol[strings.IndexByte(protocol, '.')+1:])) {
			return true
		}
	}
	return false
}

func letters(name string) string {
	return strings.Map(func(c rune) rune {
		if !unicode.IsLetter(c) {
			return -1
		}
		return unicode.ToLower(c)
	}, name)
}
