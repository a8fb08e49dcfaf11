package push

import (
	"crypto"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

// Bounds on what comes before the pack.
const (
	maxHead     = 2 << 20
	maxCommands = 10_000
	maxRefName  = 1024
)

// command asks for one ref to be changed. An id is empty where git sends zeros.
type command struct{ old, new, ref string }

// head is what a push says before its pack.
type head struct {
	commands     []command // none in the probe with which git precedes a large push
	capabilities []string
	options      []string
	signed       bool
}

func (h *head) has(capability string) bool { return slices.Contains(h.capabilities, capability) }

// format returns the hash that names the repository's objects.
func (h *head) format() crypto.Hash {
	if h.has("object-format=sha256") {
		return crypto.SHA256
	}
	return crypto.SHA1
}

// readRest reads what follows the head, to its end. That is a pack unless all refs are deleted.
func (h *head) readRest(r io.Reader) (*pack, error) {
	if slices.ContainsFunc(h.commands, func(c command) bool { return c.new != "" }) {
		return readPack(r, h.format())
	}
	return new(pack), wantEnd(r)
}

// readHead reads no byte past the head. It takes only what git's own client would send, since
// servers differ on the rest. go-git's decoder for this takes one shallow line, no options, no
// certificate and no SHA-256, and ends a ref's name at a space, so only its framing is used.
func readHead(r io.Reader) (*head, error) {
	scanner, h := pktline.NewScanner(io.LimitReader(r, maxHead)), new(head)
	lines, err := readSection(scanner)
	if err != nil {
		return nil, err
	}
	for len(lines) > 0 && strings.HasPrefix(lines[0], "shallow ") {
		if id := strings.TrimSuffix(lines[0][len("shallow "):], "\n"); !isID(id, crypto.SHA1) && !isID(id, crypto.SHA256) {
			return nil, errors.New("a shallow line has no id")
		}
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return h, nil
	}
	first, capabilities, _ := strings.Cut(lines[0], "\x00")
	lines[0], h.capabilities = first, strings.Fields(capabilities)
	if h.signed = first == "push-cert"; h.signed {
		if lines, err = certifiedCommands(lines[1:]); err != nil {
			return nil, err
		}
	}
	if err := h.addCommands(lines); err != nil {
		return nil, err
	}
	if h.has("push-options") {
		h.options, err = readSection(scanner)
	}
	return h, err
}

// readSection returns the lines up to a flush.
func readSection(scanner *pktline.Scanner) (lines []string, err error) {
	for scanner.Scan() {
		if len(scanner.Bytes()) == 0 {
			return lines, nil
		}
		if lines = append(lines, string(scanner.Bytes())); len(lines) > 2*maxCommands {
			break
		}
	}
	if errors.Is(scanner.Err(), pktline.ErrInvalidPktLen) {
		return nil, errors.New("it is not in git's format")
	}
	return nil, errors.Join(errors.New("its list of refs is cut short, or too long"), scanner.Err())
}

// certifiedCommands returns the commands in a signed push's certificate: the lines between
// its first empty one and its signature. A server joins the packets and splits them anew,
// so each must be one whole line. No other line may pass for a command with a lenient server.
func certifiedCommands(lines []string) ([]string, error) {
	begins := func(line string) bool { return strings.HasPrefix(line, "-----BEGIN ") }
	broken := func(line string) bool {
		return strings.IndexAny(line, "\n\x00") != len(line)-1 || !strings.HasSuffix(line, "\n")
	}
	empty, signature, end := slices.Index(lines, "\n"), slices.IndexFunc(lines, begins), slices.Index(lines, "push-cert-end\n")
	if empty < 1 || signature <= empty+1 || end != len(lines)-1 || slices.ContainsFunc(lines, broken) ||
		slices.ContainsFunc(lines[:empty], startsWithID) || slices.ContainsFunc(lines[signature+1:], startsWithID) ||
		slices.ContainsFunc(lines[signature+1:], func(line string) bool { return begins(line) || strings.Contains(line, " refs/") }) {
		return nil, errors.New("its certificate is malformed")
	}
	return lines[empty+1 : signature], nil
}

func (h *head) addCommands(lines []string) error {
	if len(lines) > maxCommands {
		return fmt.Errorf("it has more than %d refs", maxCommands)
	}
	format, seen := h.format(), map[string]bool{}
	zeros := strings.Repeat("0", 2*format.Size())
	for _, line := range lines {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		if len(parts) != 3 || !isID(parts[0], format) || !isID(parts[1], format) {
			return errors.New("a command is not two ids and a ref")
		}
		ref := parts[2]
		if len(ref) > maxRefName || !strings.HasPrefix(ref, "refs/") || plumbing.ReferenceName(ref).Validate() != nil || seen[ref] {
			return fmt.Errorf("%.100q is not the full name of a ref, or comes twice", ref)
		}
		seen[ref] = true
		h.commands = append(h.commands, command{strings.TrimPrefix(parts[0], zeros), strings.TrimPrefix(parts[1], zeros), ref})
	}
	return nil
}

func startsWithID(line string) bool {
	word, _, _ := strings.Cut(strings.ToLower(line), " ")
	return isID(word, crypto.SHA1) || isID(word, crypto.SHA256)
}

func isID(s string, format crypto.Hash) bool {
	return len(s) == 2*format.Size() && strings.Trim(s, "0123456789abcdef") == ""
}
