package preset

import (
	"regexp"
	"strings"
)

// Maven prints its settings only through a plugin, which it would have to download. But
// the debug log of an empty project's build has the repositories, with mirrors applied.
const mavenScript = `command -v "$0" >/dev/null || exit 127
cd "$(mktemp -d)" || exit
echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version><packaging>pom</packaging></project>' >pom.xml
exec "$0" --offline --batch-mode -X -Dmaven.repo.local="$PWD/repository" validate`

var maven = &tool{
	commands:  [][]string{{"sh", "-c", mavenScript, "mvn"}},
	variables: regexp.MustCompile(`^(JAVA_HOME|M2_HOME|MAVEN_(HOME|ARGS|OPTS))$`),
	urls:      mavenURLs,
}

var (
	mavenList = regexp.MustCompile(`Repositories \((?:dependencies|plugins)\) *: \[(.*)\]`)
	// mavenRepository matches the end of "central (URL, default, releases)".
	mavenRepository = regexp.MustCompile(`\((\w+:\S+), ([^()]*)\)`)
)

func mavenURLs(output []byte) (urls []string, err error) {
	lists := mavenList.FindAllSubmatch(output, -1)
	if lists == nil {
		return nil, errOutput
	}
	for _, list := range lists {
		for _, match := range mavenRepository.FindAllStringSubmatch(string(list[1]), -1) {
			if !strings.Contains(match[2], "blocked") && !strings.Contains(match[2], "disabled") {
				urls = append(urls, match[1])
			}
		}
	}
	return urls, nil
}
