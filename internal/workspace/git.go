package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"sallyport/internal/text"
	"sallyport/internal/workspace/gitindex"
)

// GitPrograms are where systems install git. PATH is not searched, since it may lead into a
// project that a sandbox has written to.
var GitPrograms = []string{"/opt/homebrew/bin/git", "/usr/local/bin/git", "/usr/bin/git", "/run/current-system/sw/bin/git"}

// maxOutput bounds what is kept of a git command's output.
const maxOutput = 256 << 20

var errLongOutput = fmt.Errorf("git's answer has over %d MiB", maxOutput>>20)

// inert are settings under which git starts no other program, and reaches no network.
var inert = []string{
	"core.hooksPath=/dev/null", "core.fsmonitor=", "protocol.allow=never", "gc.auto=0", "maintenance.auto=false",
	"safe.bareRepository=explicit", "core.quotePath=true", "color.ui=false",
}

// git runs the host's git in one repository: the user's, or a bare one of ours. Never the copy.
type git struct {
	dir      string
	env      []string
	settings []string // KEY=VALUE
}

var userVariable = regexp.MustCompile(`^(HOME|XDG_CONFIG_HOME|EMAIL|SUDO_UID|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))=`)

// userGit runs in the user's folder, with the user's settings.
func userGit(dir string) git {
	return git{dir: dir, env: slices.DeleteFunc(os.Environ(), func(e string) bool { return !userVariable.MatchString(e) })}
}

// ownGit runs in a bare repository of ours, with nobody's settings or attributes. It ends
// rather than hold a large object in memory.
func ownGit(dir string) git {
	return git{
		dir:      dir,
		env:      []string{"GIT_DIR=" + dir, "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_ALLOC_LIMIT=512m"},
		settings: []string{"core.bigFileThreshold=128m", "core.fsync=none", "pack.threads=2"},
	}
}

// newBare makes a repository of ours, which also reads the objects in the folders alternates.
func newBare(dir string, format gitindex.Format, shallow []byte, alternates ...string) (git, error) {
	files := map[string]string{
		"HEAD": "ref: refs/heads/none\n", "config": formatConfig(format) + "[core]\n\tbare = true\n",
		"objects/info/alternates": strings.Join(alternates, "\n"), "objects/pack/.keep": "", "refs/.keep": "",
	}
	if len(shallow) > 0 {
		files["shallow"] = string(shallow)
	}
	for name, content := range files {
		name = filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			return git{}, err
		}
	}
	return ownGit(dir), nil
}

func formatConfig(format gitindex.Format) string {
	if format == gitindex.SHA1 {
		return "[core]\n\trepositoryformatversion = 0\n"
	}
	return "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = " + string(format) + "\n"
}

func (g git) with(settings ...string) git {
	g.settings = slices.Concat(g.settings, settings)
	return g
}

func findGit() (string, error) {
	for _, program := range GitPrograms {
		if _, err := os.Stat(program); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("a private copy needs git on this machine, as one of %s; install it", strings.Join(GitPrograms, ", "))
}

func (g git) command(ctx context.Context, args ...string) *exec.Cmd {
	program, err := findGit()
	cmd := exec.CommandContext(ctx, program, append([]string{"--no-pager"}, args...)...)
	cmd.Dir, cmd.WaitDelay, cmd.Err = g.dir, time.Second, cmp.Or(err, cmd.Err)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // only ctx may end it, and not a Ctrl-C half-way through an apply
	settings := slices.Concat(inert, g.settings)
	cmd.Env = append([]string{
		"PATH=/usr/bin:/bin", "LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GIT_OPTIONAL_LOCKS=0",
		"GIT_TERMINAL_PROMPT=0", "GIT_LITERAL_PATHSPECS=1", fmt.Sprint("GIT_CONFIG_COUNT=", len(settings)),
	}, g.env...)
	for i, setting := range settings {
		at := strings.LastIndex(setting, "=")
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting[:at]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting[at+1:]))
	}
	return cmd
}

// stream runs a command from in, which may be nil, to out.
func (g git) stream(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	cmd, stderr := g.command(ctx, args...), &limitedBuffer{limit: 4 << 10, lenient: true}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return &gitError{command: args[0], message: strings.TrimSpace(string(stderr.data)), code: cmd.ProcessState.ExitCode()}
}

// feed runs a command with input, and returns its output.
func (g git) feed(ctx context.Context, input string, args ...string) (string, error) {
	out := &limitedBuffer{limit: maxOutput}
	err := g.stream(ctx, strings.NewReader(input), out, args...)
	if out.full {
		err = errLongOutput
	}
	return string(out.data), err
}

// run returns a command's output without its last line break.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	out, err := g.feed(ctx, "", args...)
	return strings.TrimSuffix(out, "\n"), err
}

// ask is run for a command that exits with 1 to say no.
func (g git) ask(ctx context.Context, args ...string) (out string, yes bool, err error) {
	out, err = g.run(ctx, args...)
	if failed, ok := errors.AsType[*gitError](err); ok && failed.code == 1 {
		return "", false, nil
	}
	return out, err == nil, err
}

// resolve returns the id that a ref has, or "".
func (g git) resolve(ctx context.Context, ref string) (string, error) {
	id, _, err := g.ask(ctx, "rev-parse", "--quiet", "--verify", ref)
	return id, err
}

// reaches reports whether a commit has another in its history. "" is before the first commit.
func (g git) reaches(ctx context.Context, commit, ancestor string) (bool, error) {
	if ancestor == "" || commit == "" || commit == ancestor {
		return ancestor == "" || commit == ancestor, nil
	}
	_, yes, err := g.ask(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	return yes, err
}

// revisions is the input of --stdin or --revs for what tips reach and known do not.
func revisions(tips []string, known ...string) string {
	var b strings.Builder
	for prefix, ids := range map[string][]string{"": tips, "^": known} {
		for _, id := range ids {
			if id != "" {
				b.WriteString(prefix + id + "\n")
			}
		}
	}
	return b.String()
}

// sendObjects gives another repository what revs name. There git works out each object's id
// anew, and checks it as fsck does. A partial clone lacks some files, so those may be missing.
func (g git) sendObjects(ctx context.Context, revs string, to git) error {
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := g.stream(ctx, strings.NewReader(revs), w, "pack-objects", "--quiet", "--revs", "--stdout", "--window=0", "--delta-base-offset", "--missing=allow-any")
		packed <- err
		_ = w.Close()
	}()
	err := to.stream(ctx, r, nil, "index-pack", "--stdin", "--fsck-objects")
	select {
	case first := <-packed:
		return cmp.Or(first, err)
	default:
		_ = r.Close()
		return cmp.Or(err, <-packed)
	}
}

type gitError struct {
	command, message string
	code             int
}

func (e *gitError) Error() string {
	return fmt.Sprintf("git %s: %s", e.command, text.Plain(text.Clip(strings.ReplaceAll(cmp.Or(e.message, "it failed"), "\n", "; "), 500)))
}

// limitedBuffer keeps up to limit bytes. Beyond that it fails, unless it is lenient.
type limitedBuffer struct {
	data          []byte
	limit         int
	lenient, full bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	room := b.limit - len(b.data)
	b.data, b.full = append(b.data, p[:min(room, len(p))]...), b.full || len(p) > room
	if b.full && !b.lenient {
		return room, bytes.ErrTooLarge
	}
	return len(p), nil
}

// fields splits the output of a command that was given -z.
func fields(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
