package release

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/release/shape"
)

const (
	takesValue   = "takes a value"
	takesNothing = "takes no value"
	short        = "short "
)

var (
	// Every section of a help but these is a list of commands.
	otherSections = regexp.MustCompile(`(?m)^(Usage|Aliases|Examples|.*Flags):\n(.+\n)*`)
	commandLine   = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) `)
	// Two spaces or more come before a flag's description, and one before its value's name.
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  +\S`)
	aliasesLine = regexp.MustCompile(`(?m)^Aliases:\n +(.+)`)
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.addCommand("launcher")
	for _, release := range releases(t) {
		u.addUnlisted(pinned(t, release, "commands.txt"))
	}
	pin(t, "commands.txt", u.facts)
}

// help runs a command, such as "launcher run", with --help and then flags. That does nothing but parse them.
func (u *user) help(command string, flags ...string) (text string, ok bool) {
	r := u.run(slices.Concat(strings.Fields(command)[1:], []string{"--help"}, flags)...)
	return r.Stdout + r.Stderr, r.Code == 0
}

// addCommand adds a command, and the flags, aliases and commands that its help lists.
func (u *user) addCommand(command string) {
	if u.facts[command] != nil {
		return
	}
	u.facts.Add(command, shape.Exists)
	help, _ := u.help(command)
	help = help[max(0, strings.Index(help, "Usage:")):]
	for _, flag := range flagLine.FindAllStringSubmatch(help, -1) {
		place, takes := command+" "+flag[2], takesNothing
		if flag[3] != "" {
			takes = takesValue
		}
		u.facts.Add(place, takes)
		if flag[1] != "" {
			u.facts.Add(place, short+flag[1])
		}
	}
	for _, sub := range commandLine.FindAllStringSubmatch(otherSections.ReplaceAllString(help, ""), -1) {
		u.addCommand(command + " " + sub[1])
	}
	if aliases := aliasesLine.FindStringSubmatch(help); aliases != nil {
		for alias := range strings.SplitSeq(aliases[1], ", ") {
			u.addCommand(command[:strings.LastIndex(command, " ")+1] + alias)
		}
	}
}

// addUnlisted tries the released commands and flags that no help lists, since one that is only hidden still works.
func (u *user) addUnlisted(released shape.Facts) {
	for _, place := range released.Places() {
		if u.facts[place] != nil {
			continue
		}
		i := strings.LastIndex(place, " ")
		command, name := place[:i], place[i+1:]
		if !strings.HasPrefix(name, "-") {
			parentHelp, _ := u.help(command) // which is also the answer to an unknown command
			if help, ok := u.help(place); ok && help != parentHelp {
				u.addCommand(place)
			}
		} else if takes := u.tryFlag(command, name); takes != "" && u.facts[command] != nil {
			u.facts.Add(place, takes)
			for _, what := range released[place] {
				if letter, ok := strings.CutPrefix(what, short); ok && u.tryFlag(command, letter) == takes {
					u.facts.Add(place, what)
				}
			}
		}
	}
}

// tryFlag returns what a flag takes, or "" if the command has no such flag.
func (u *user) tryFlag(command, flag string) string {
	if message, ok := u.help(command, flag); ok {
		return takesNothing
	} else if strings.Contains(message, "needs an argument") {
		return takesValue
	}
	return ""
}
