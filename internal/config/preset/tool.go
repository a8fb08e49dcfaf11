package preset

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"sallyport/internal/allowlist"
)

// Bounds on what a tool, which is as hostile as its image, may say.
const (
	MaxOutput = 1 << 20 // bytes
	MaxRules  = 32
)

// tool is how to ask a package manager for its registries.
type tool struct {
	commands  [][]string // alternatives; the first that the image has is asked
	variables *regexp.Regexp
	urls      func(output []byte) ([]string, error)
}

var tools = map[Name]*tool{
	// Unlike its JSON, npm's text lists a registry whose URL holds a password.
	"npm": {
		[][]string{{"npm", "config", "list", "--long", "--no-update-notifier"}},
		regexp.MustCompile(`(?i)^npm_config_(registry|userconfig|globalconfig|prefix)$`), npmURLs,
	},
	"go": {
		[][]string{{"go", "env", "-json", "GOPROXY", "GOSUMDB"}},
		regexp.MustCompile(`^GO(PROXY|SUMDB|ENV|ROOT)$`), goURLs,
	},
	// apt reads both formats of its sources itself.
	"apt": {
		[][]string{{"apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"}},
		regexp.MustCompile(`^APT_CONFIG$`), func(output []byte) ([]string, error) { return strings.Fields(string(output)), nil },
	},
	"conda": {
		[][]string{{"conda", "info", "--json"}, {"micromamba", "info", "--json"}},
		regexp.MustCompile(`^(CONDARC|MAMBARC|MAMBA_ROOT_PREFIX|(CONDA|MAMBA)_(CHANNELS|DEFAULT_CHANNELS|CHANNEL_ALIAS))$`), condaURLs,
	},
	"pip":   pip,
	"maven": maven,
}

// Commands returns the ways to ask a tool preset's tool, best first.
func (n Name) Commands() [][]string { return tools[n].commands }

// Program names a tool preset's tool. A script for the shell has that as its $0.
func (n Name) Program() string {
	best := tools[n].commands[0]
	if best[0] == "sh" {
		return best[len(best)-1]
	}
	return best[0]
}

// credentials matches the user and password of a URL, and the token in a conda channel's path.
var credentials = regexp.MustCompile(`(://)[^/\s]*@|(/)t/[^/\s,]+/`)

// Environment returns the entries of env, each KEY=VALUE, that bear on the tool's
// answer, with no credentials in their URLs.
func (n Name) Environment(env []string) (relevant []string) {
	for _, entry := range env {
		switch key, value, _ := strings.Cut(entry, "="); {
		case key == "PATH" || key == "HOME" || key == "XDG_CONFIG_HOME":
			relevant = append(relevant, entry)
		case tools[n].variables.MatchString(key):
			relevant = append(relevant, key+"="+credentials.ReplaceAllString(value, "$1$2"))
		}
	}
	return relevant
}

// Registries is what a tool is configured for.
type Registries struct {
	// Rules each name one host and one port.
	Rules []allowlist.Rule `json:"rules,omitempty"`
	// Skipped counts the sources that gave no rule: addresses, schemes other
	// than http and https, and those past MaxRules.
	Skipped int `json:"skipped,omitempty"`
}

var errOutput = errors.New("its answer cannot be understood")

// Read parses the output of one of Commands. Of that text only host names and
// ports ever come back, in the result or in an error.
func (n Name) Read(output []byte) (r Registries, err error) {
	urls, err := tools[n].urls(output)
	if err != nil {
		return r, errOutput
	}
	slices.Sort(urls)
	for _, text := range slices.Compact(urls) {
		switch rule, ok := ruleFor(text); {
		case slices.Contains(r.Rules, rule):
		case !ok || len(r.Rules) == MaxRules:
			r.Skipped++
		default:
			r.Rules = append(r.Rules, rule)
		}
	}
	slices.SortFunc(r.Rules, func(a, b allowlist.Rule) int { return strings.Compare(a.String(), b.String()) })
	return r, nil
}

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

func ruleFor(text string) (allowlist.Rule, bool) {
	u, err := url.Parse(text)
	if err != nil || defaultPorts[u.Scheme] == 0 {
		return allowlist.Rule{}, false
	}
	t, err := allowlist.ParseTarget(u.Host, defaultPorts[u.Scheme])
	if err != nil || t.Host.Parent().IsZero() || t.Host == allowlist.HostGateway {
		return allowlist.Rule{}, false
	}
	return allowlist.Rule{Host: t.Host, Port: t.Port}, true
}

// npm comments out the settings that a later file overrides.
var npmRegistry = regexp.MustCompile(`(?m)^(?:@[^\s:]+:)?registry = "([^"\n]*)"`)

func npmURLs(output []byte) (urls []string, err error) {
	for _, match := range npmRegistry.FindAllSubmatch(output, -1) {
		urls = append(urls, string(match[1]))
	}
	return urls, nil
}

func goURLs(output []byte) (urls []string, err error) {
	var env struct{ GOPROXY, GOSUMDB string }
	if err := json.Unmarshal(output, &env); err != nil {
		return nil, err
	}
	places := strings.FieldsFunc(env.GOPROXY, func(c rune) bool { return c == ',' || c == '|' })
	// The checksum database is NAME[+KEY] [URL], and lives at its name unless it has a URL.
	if db := strings.Fields(env.GOSUMDB); len(db) > 1 {
		places = append(places, db[1])
	} else if len(db) == 1 {
		name, _, _ := strings.Cut(db[0], "+")
		places = append(places, name)
	}
	for _, place := range places {
		place = strings.TrimSpace(place)
		switch {
		case place == "" || place == "direct" || place == "off":
		case strings.Contains(place, ":/"):
			urls = append(urls, place)
		default:
			urls = append(urls, "https://"+place)
		}
	}
	return urls, nil
}

func condaURLs(output []byte) ([]string, error) {
	var info struct{ Channels []string }
	err := json.Unmarshal(output, &info)
	return info.Channels, err
}
