package preset

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var pip = &tool{
	commands:  [][]string{{"pip", "config", "list"}, {"pip3", "config", "list"}},
	variables: regexp.MustCompile(`^(PIP_(INDEX_URL|EXTRA_INDEX_URL|FIND_LINKS|NO_INDEX|CONFIG_FILE)|XDG_CONFIG_DIRS)$`),
	urls:      pipURLs,
}

// pipSetting matches SECTION.KEY=VALUE, where the value is quoted as Python does.
var pipSetting = regexp.MustCompile(`(?m)^([\w:.-]+)=['"](.*)['"]\r?$`)

// pipURLs returns what the commands that download would use. To pip a variable overrides a
// command's section, and that overrides the global one.
func pipURLs(output []byte) (urls []string, err error) {
	settings := map[string]string{}
	for _, match := range pipSetting.FindAllSubmatch(output, -1) {
		settings[string(match[1])] = strings.NewReplacer(`\n`, " ", `\t`, " ").Replace(string(match[2]))
	}
	for _, command := range []string{"install", "download", "wheel"} {
		get := func(key string) []string {
			return strings.Fields(cmp.Or(settings[":env:."+key], settings[command+"."+key], settings["global."+key]))
		}
		urls = append(urls, slices.DeleteFunc(get("find-links"), func(place string) bool { return !strings.Contains(place, "://") })...)
		if slices.ContainsFunc(get("no-index"), pipTrue.MatchString) {
			continue
		}
		indexes := slices.Concat(get("index-url"), get("extra-index-url"))
		urls = append(urls, indexes...)
		if len(get("index-url")) == 0 || slices.ContainsFunc(indexes, isPublicIndex) { // which keeps its files on another host
			for _, rule := range static["pypi"] {
				urls = append(urls, "https://"+rule.String())
			}
		}
	}
	return urls, nil
}

var pipTrue = regexp.MustCompile(`(?i)^(1|y|yes|t|true|on)$`)

func isPublicIndex(url string) bool {
	rule, ok := ruleFor(url)
	return ok && rule.Host == static["pypi"][0].Host
}
