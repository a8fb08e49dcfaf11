package secret

import (
	"cmp"
	"fmt"
	"strings"

	"sallyport/internal/allowlist"
)

// GitVariable is how "git -c" hands settings to the programs that it starts. Every git reads
// it after all its files, so a helper in it is asked only if the user's own have no answer.
const GitVariable = "GIT_CONFIG_PARAMETERS"

// gitHelper answers for the hosts in its cases, and leaves a user name in the URL alone.
// It matches them itself, since git knows wildcards only from 2.26 on. It may hold no
// single quote.
const gitHelper = `!sallyport() { test "$1" = get || return 0; s= h= u=; ` +
	`while read -r l; do case $l in protocol=*) s=${l#*=};; host=*) h=${l#*=};; username=?*) u=1;; esac; done; ` +
	`case $h in *:*) ;; *) h=$h:443;; esac; case $s://$h in %s*) return 0;; esac; ` +
	`test -n "$u" || echo username=$n; echo password=$p; }; sallyport`

// GitSettings returns the value of GitVariable that makes git offer a secret's placeholder
// as the password for that secret's hosts. given is the value that it would have otherwise.
func GitSettings(given string, secrets []Secret) string {
	var cases strings.Builder
	for _, s := range secrets {
		for _, host := range s.Hosts {
			fmt.Fprintf(&cases, "https://%s) n=%s p=%s;; ", gitPattern(host), gitUser(host), s.Placeholder)
		}
	}
	return strings.TrimSpace(given + " 'credential.helper=" + fmt.Sprintf(gitHelper, cases.String()) + "'")
}

// gitPattern matches a rule's HOST:PORT in a shell. For a range it matches every port: the
// proxy still gives the value only to those of the rule.
func gitPattern(r allowlist.Rule) string {
	if r.LastPort != 0 {
		return allowlist.Rule{Host: r.Host, Wildcard: r.Wildcard}.String() + ":*"
	}
	r.Port = cmp.Or(r.Port, 443)
	return r.String()
}

// gitUser returns the name that a forge wants beside a token. Most take any.
func gitUser(r allowlist.Rule) string {
	switch name := r.Host.String(); {
	case name == "bitbucket.org":
		return "x-token-auth"
	case strings.HasPrefix(name, "gitlab."):
		return "oauth2"
	}
	return "x-access-token"
}
