package push

import (
	"bytes"
	"compress/zlib"
	"crypto"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"sallyport/api"
)

// builder writes pushes by hand, as git would not.
type builder struct {
	format  crypto.Hash
	entries []byte
	count   uint32
	zip     *zlib.Writer
}

func newBuilder(format crypto.Hash) *builder {
	return &builder{format: format, zip: zlib.NewWriter(nil)}
}

func (b *builder) id(fill string) string { return strings.Repeat(fill, 2*b.format.Size()) }

func (b *builder) idOf(kind, content string) string {
	sum := b.format.New()
	fmt.Fprintf(sum, "%s %d\x00%s", kind, len(content), content)
	return hex.EncodeToString(sum.Sum(nil))
}

func (b *builder) text(subject string, parents ...string) string {
	text := "tree " + b.id("7") + "\n"
	for _, id := range parents {
		text += "parent " + id + "\n"
	}
	return text + "author Ann <ann@example.com> 1 +0000\ncommitter Bob <bob@example.com> 1 +0000\n\n" + subject + "\n\nmore\n"
}

// add appends an entry whose header goes on with base.
func (b *builder) add(kind plumbing.ObjectType, base []byte, content string) {
	header := append([]byte{0x80 | byte(kind)<<4 | byte(len(content)&15)}, binary.AppendUvarint(nil, uint64(len(content)>>4))...)
	out := bytes.NewBuffer(append(b.entries, append(header, base...)...))
	b.zip.Reset(out)
	_, _ = io.WriteString(b.zip, content)
	_ = b.zip.Close()
	b.entries, b.count = out.Bytes(), b.count+1
}

func (b *builder) commit(subject string, parents ...string) string {
	b.add(plumbing.CommitObject, nil, b.text(subject, parents...))
	return b.idOf("commit", b.text(subject, parents...))
}

// delta adds a commit as a change to base, which it names by its id.
func (b *builder) delta(base, content string) string {
	id, _ := hex.DecodeString(b.idOf("commit", base))
	b.add(plumbing.REFDeltaObject, id, string(packfile.DiffDelta([]byte(base), []byte(content))))
	return b.idOf("commit", content)
}

func (b *builder) pack() string {
	data := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), b.count), b.entries...)
	sum := b.format.New()
	sum.Write(data)
	return string(sum.Sum(data))
}

func (b *builder) push(commands ...string) string {
	commands[0] += "\x00 report-status object-format=" + map[crypto.Hash]string{crypto.SHA1: "sha1", crypto.SHA256: "sha256"}[b.format]
	return section(commands...) + b.pack()
}

func section(lines ...string) (text string) {
	for _, line := range lines {
		text += fmt.Sprintf("%04x%s", len(line)+4, line)
	}
	return text + "0000"
}

func read(r io.Reader) (*api.PushReview, error) {
	h, err := readHead(r)
	if err != nil {
		return nil, err
	}
	p, err := h.readRest(r)
	if err != nil {
		return nil, err
	}
	return describe("forge.test/app", h, p), nil
}

func TestReviewSaysWhatThePackShowsAndWhatItDoesNot(t *testing.T) {
	for _, c := range []struct {
		name     string
		tip      func(b *builder, old string) string
		subjects string
		forced   bool
		notes    []string
	}{
		{"commits last, behind a file", func(b *builder, old string) string {
			b.add(plumbing.BlobObject, nil, strings.Repeat("file", 50_000))
			return b.commit("two", b.commit("one", old))
		}, "two one", false, nil},
		{"a delta of a delta", func(b *builder, old string) string {
			one := b.commit("one", old)
			return b.delta(b.text("two", one), b.text("three", b.delta(b.text("one", old), b.text("two", one))))
		}, "three two one", false, nil},
		{"a thin delta", func(b *builder, old string) string {
			return b.commit("shown", b.delta(b.text("at the forge"), b.text("hidden", old)))
		}, "shown", false, []string{"may be a forced", "something unknown: 1"}},
		{"a stray commit", func(b *builder, old string) string {
			b.commit("stray")
			return b.commit("one", old)
		}, "one stray", false, []string{"is seen to lead: 1"}},
		{"an id that is not there", func(b *builder, _ string) string { return b.id("e") }, "", false, []string{"may be a forced", "not among the pack's"}},
		{"a new history", func(b *builder, _ string) string { return b.commit("root") }, "root", true, nil},
		{"a merge", func(b *builder, old string) string { return b.commit("merge", old, b.id("e")) }, "merge", false, []string{"also brings in"}},
		{"a parent that git would not read", func(b *builder, old string) string {
			text := strings.Replace(b.text("root"), "\n\n", "\nparent "+old+"\n\n", 1)
			b.add(plumbing.CommitObject, nil, text)
			return b.idOf("commit", text)
		}, "root", true, nil},
		{"commits too large to read", func(b *builder, old string) string {
			b.commit(strings.Repeat("x", maxObject))
			one := b.commit("one", old)
			id, _ := hex.DecodeString(one)
			b.add(plumbing.REFDeltaObject, id, string(binary.AppendUvarint([]byte{1}, 1<<40)))
			return one
		}, "one", false, []string{"at least 2"}},
	} {
		for _, format := range []crypto.Hash{crypto.SHA1, crypto.SHA256} {
			b := newBuilder(format)
			push := b.push(b.id("1") + " " + c.tip(b, b.id("1")) + " refs/heads/main")
			for _, r := range []io.Reader{strings.NewReader(push), iotest.OneByteReader(strings.NewReader(push)), iotest.DataErrReader(strings.NewReader(push))} {
				got, err := read(r)
				if err != nil {
					t.Fatalf("%s, %v: %v", c.name, format, err)
				}
				var subjects []string
				for _, commit := range got.Commits {
					subjects = append(subjects, commit.Subject+strings.TrimPrefix(commit.Author, "Ann <ann@example.com>"))
				}
				if strings.Join(subjects, " ") != c.subjects || got.Refs[0].Forced != c.forced || got.Size != int64(len(b.pack())) || !slices.EqualFunc(got.Notes, c.notes, strings.Contains) {
					t.Errorf("%s, %v: got %+v", c.name, format, got)
				}
			}
		}
	}
}

func TestManyCommitsAreCountedAndBounded(t *testing.T) {
	b := newBuilder(crypto.SHA1)
	tip := b.commit("root")
	for range maxShownCommits + 20 {
		tip = b.commit(strings.Repeat("x", maxKept/(maxShownCommits+10)), tip)
	}
	got, err := read(strings.NewReader(b.push(b.id("0") + " " + tip + " refs/heads/main")))
	if err != nil || len(got.Commits) != maxShownCommits || got.MoreCommits != 10 || len(got.Commits[1].Subject) > maxShownText ||
		!strings.Contains(fmt.Sprint(got.Notes), "at least 11") {
		t.Errorf("got %v, and %d more with %q", err, got.MoreCommits, got.Notes)
	}
}

var (
	ones, zeros = strings.Repeat("1", 40), strings.Repeat("0", 40)
	deletion    = ones + " " + zeros + " refs/heads/a"
)

func certificate(middle ...string) string {
	return section(slices.Concat([]string{"push-cert\x00 report-status", "certificate version 0.1\n", "nonce 1\n", "\n"}, middle, []string{"push-cert-end\n"})...)
}

const begin = "-----BEGIN PGP SIGNATURE-----\n"

var wellFormed = []string{
	section("shallow "+ones+"\n", "shallow "+ones, deletion+"\x00 atomic push-options", ones+" "+zeros+" refs/tags/v1\n") + section("ci.skip"),
	certificate(deletion+"\n", ones+" "+zeros+" refs/tags/v1\n", begin, "\n", "abc\n", "-----END PGP SIGNATURE-----\n"),
}

func TestEveryRefOfAPushIsRead(t *testing.T) {
	want := []api.PushRef{{Name: "refs/heads/a", Old: ones, Delete: true}, {Name: "refs/tags/v1", Old: ones, Delete: true, Tag: true}}
	for i, push := range wellFormed {
		got, err := read(strings.NewReader(push))
		if err != nil || !slices.Equal(got.Refs, want) || len(got.Options) != 1-i || len(got.Notes) != i {
			t.Errorf("%q: got %+v, %v", push, got, err)
		}
	}
}

func TestWhatCannotBeParsedIsRefused(t *testing.T) {
	b := newBuilder(crypto.SHA1)
	good := b.push(zeros + " " + b.commit("one") + " refs/heads/a")
	b.entries[0]++ // its size
	bad := []string{
		good + "x", good + good, good[:len(good)-1] + "x", b.push(zeros + " " + ones + " refs/heads/a"), "0000PACK", `{"json": 1}`, "0001", "0004",
		section(deletion) + b.pack(), section(deletion, deletion), section(deletion + " refs/heads/main"), section(deletion + "/../main"), section(deletion + "\n\n"),
		section(deletion, deletion+"b\x00push-options"), section(deletion, "shallow "+ones), section("shallow x", deletion), section(ones + " " + zeros + " HEAD"),
		section(deletion + "\x00object-format=sha256"), section(deletion + "\x00push-options"), section(deletion + strings.Repeat("a", maxRefName)),
		certificate(deletion + "\n"), certificate(begin), certificate(deletion, "b\n", begin), certificate(deletion+"\n"+deletion+"b\n", begin),
		certificate(deletion+"\n", begin, deletion+"b\n", begin), certificate(deletion+"\n", begin, "push-cert-end\n", "x\n"),
		certificate(deletion+"\n", begin, ones+" "+zeros+" HEAD\n"),
		strings.Replace(certificate(deletion+"\n", begin), "000cnonce 1\n", strings.TrimSuffix(section(deletion+"b\n"), "0000"), 1),
	}
	for i := range good {
		bad = append(bad, good[:i])
	}
	for _, push := range bad {
		if got, err := read(strings.NewReader(push)); err == nil {
			t.Errorf("%q was read as %+v", push, got)
		}
	}
}

func TestForgeIsMadeToAskForWholePacks(t *testing.T) {
	service := section("# service=git-receive-pack\n")
	for offer, want := range map[string]string{
		service + section(ones+" refs/heads/a\x00atomic\n", "next\n"): service + section(ones+" refs/heads/a\x00no-thin atomic\n", "next\n"),
		"<html>sign in</html>": "<html>sign in</html>",
	} {
		resp := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(offer))}
		askForWholePacks(resp)
		if got, _ := io.ReadAll(resp.Body); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// The pack is given its checksum, or hardly any change to it would be read to its end.
func FuzzReadPush(f *testing.F) {
	for _, push := range wellFormed {
		f.Add(push, []byte(nil), uint8(0))
	}
	for _, format := range []crypto.Hash{crypto.SHA1, crypto.SHA256} {
		b := newBuilder(format)
		tip := b.delta(b.text("one"), b.text("two", b.commit("one")))
		b.add(plumbing.TagObject, nil, "object "+tip+"\ntype commit\n")
		b.add(plumbing.OFSDeltaObject, []byte{20}, "\x01\x01\x01a")
		f.Add(strings.TrimSuffix(b.push(b.id("1")+" "+tip+" refs/heads/a"), b.pack()), b.entries, uint8(b.count))
	}
	f.Fuzz(func(t *testing.T, start string, entries []byte, count uint8) {
		push, b := start, &builder{format: crypto.SHA1, entries: entries, count: uint32(count)}
		if strings.Contains(start, "sha256") {
			b.format = crypto.SHA256
		}
		if len(entries) > 0 {
			push += b.pack()
		}
		got, err := read(strings.NewReader(push))
		again, againErr := read(iotest.OneByteReader(strings.NewReader(push)))
		if (err == nil) != (againErr == nil) || fmt.Sprint(got) != fmt.Sprint(again) {
			t.Fatalf("whole: %+v, %v; in pieces: %+v, %v", got, err, again, againErr)
		}
		if err != nil {
			return
		}
		for _, ref := range got.Refs {
			if !strings.Contains(push, ref.New+" "+ref.Name) || strings.ContainsAny(ref.Name, " \n\x00") {
				t.Errorf("%+v is not in the push", ref)
			}
		}
		if _, err := read(strings.NewReader(push + "0000")); err == nil {
			t.Error("more could follow it")
		}
	})
}

func BenchmarkReadPush(b *testing.B) {
	file, p := make([]byte, 16<<20), newBuilder(crypto.SHA1)
	_, _ = rand.Read(file)
	p.add(plumbing.BlobObject, nil, string(file))
	push := p.push(zeros + " " + p.commit("one") + " refs/heads/a")
	b.SetBytes(int64(len(push)))
	for b.Loop() {
		if _, err := read(strings.NewReader(push)); err != nil {
			b.Fatal(err)
		}
	}
}
