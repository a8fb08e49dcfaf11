package fileapi

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sallyport/api/files"
	"sallyport/internal/aio"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
	"sallyport/internal/text"
)

const (
	maxView      = 64 << 10 // of the editor's output
	snippetLines = 4        // shown on each side of an edit
	maxUndoSteps = 100
	maxUndoBytes = 32 << 20
)

// undoHistory holds what the editor's latest edits replaced, oldest first.
type undoHistory []version

type version struct{ path, content string }

func (h *undoHistory) push(v version) {
	*h = append(*h, v)
	size := 0
	for i, v := range slices.Backward(*h) {
		size += len(v.content)
		if size > maxUndoBytes || len(*h)-i > maxUndoSteps {
			*h = slices.Delete(*h, 0, i+1)
			return
		}
	}
}

// latest returns the index of the newest version of path, or -1.
func (h undoHistory) latest(path string) int {
	for i, v := range slices.Backward(h) {
		if v.path == path {
			return i
		}
	}
	return -1
}

func (s *server) aioEditor(c *aioCall, req aio.EditorRequest) (aio.EditorResult, error) {
	result := aio.EditorResult{Path: req.Path, PrevExist: req.Command != "create"}
	var err error
	switch req.Command {
	case "view":
		result.Output, err = view(c, req)
	case "create":
		if req.FileText == nil {
			return result, missingField("body", "file_text")
		}
		result.Output, result.NewContent = "File created successfully at: "+req.Path, req.FileText
		_, err = c.Create(files.CreateRequest{Path: files.Path(req.Path), Data: files.Data{Content: *req.FileText}})
	case "str_replace", "insert", "undo_edit":
		c.State.EditMu.Lock()
		defer c.State.EditMu.Unlock()
		err = c.At(files.Path(req.Path), safepath.Change, func(p *safepath.Place) error { return s.editLocked(p, req, &result) })
	default:
		err = badField("command", "Input should be 'view', 'create', 'str_replace', 'insert' or 'undo_edit'")
	}
	return result, err
}

func (s *server) editLocked(p *safepath.Place, req aio.EditorRequest, result *aio.EditorResult) error {
	before, err := readText(p)
	if err != nil {
		return err
	}
	var after string
	line, undone := 1, -1
	switch req.Command {
	case "str_replace":
		after, line, err = substitute(before, req)
	case "insert":
		after, line, err = insert(before, req)
	default:
		undone = s.undo.latest(p.Path)
		if undone < 0 {
			return fileerr.Errorf(files.Failed, "", "there is no edit to undo")
		}
		after = s.undo[undone].content
	}
	if err != nil {
		return err
	}
	if _, err := p.Replace(strings.NewReader(after), safepath.FileMode); err != nil {
		return err
	}
	result.OldContent, result.NewContent = &before, &after
	if undone >= 0 {
		s.undo = slices.Delete(s.undo, undone, undone+1)
		result.Output = fmt.Sprintf("Last edit to %s undone successfully.\n%s", req.Path, numbered(after, 1, -1))
		return nil
	}
	s.undo.push(version{p.Path, before})
	last := line + strings.Count(valueOr(req.NewStr, ""), "\n") + snippetLines
	result.Output = fmt.Sprintf("The file %s has been edited.\n%s", req.Path, numbered(after, line-snippetLines, last))
	return nil
}

func substitute(content string, req aio.EditorRequest) (after string, line int, err error) {
	if valueOr(req.OldStr, "") == "" {
		return "", 0, missingField("body", "old_str")
	}
	found := fileops.Substitution{Old: *req.OldStr, New: valueOr(req.NewStr, "")}.In(content)
	switch mode := req.ReplaceMode; {
	case !slices.Contains([]string{"", "ALL", "FIRST", "LAST"}, mode):
		return "", 0, badField("replace_mode", "Input should be 'ALL', 'FIRST' or 'LAST'")
	case found.Count == 0:
		return "", 0, fileerr.Errorf(files.NoMatch, "", "old_str does not appear in it verbatim")
	case found.Count > 1 && mode == "":
		return "", 0, fileerr.Errorf(files.ManyMatches, "", "old_str appears %d times; make it unique, or set replace_mode", found.Count)
	case mode == "FIRST":
		return found.First(), found.Line(strings.Index), nil
	case mode == "LAST":
		return found.Last(), found.Line(strings.LastIndex), nil
	}
	after, err = found.All(2 * files.MaxText)
	return after, found.Line(strings.Index), err
}

func insert(content string, req aio.EditorRequest) (after string, line int, err error) {
	if req.InsertLine == nil {
		return "", 0, missingField("body", "insert_line")
	} else if req.NewStr == nil {
		return "", 0, missingField("body", "new_str")
	}
	at, ending := 0, "\n"
	for l := range strings.Lines(content) {
		if strings.HasSuffix(l, "\r\n") {
			ending = "\r\n"
		}
		if line == *req.InsertLine {
			break
		}
		at, line = at+len(l), line+1
	}
	if line != *req.InsertLine {
		return "", 0, badField("insert_line", "Input should be 0 to %d", line)
	}
	added := strings.TrimSuffix(strings.ReplaceAll(*req.NewStr, "\r\n", "\n"), "\n") + "\n"
	if at > 0 && content[at-1] != '\n' {
		added = "\n" + added
	}
	return content[:at] + strings.ReplaceAll(added, "\n", ending) + content[at:], line + 1, nil
}

func view(c *aioCall, req aio.EditorRequest) (output string, err error) {
	first, last := 1, -1
	if r := req.ViewRange; len(r) == 2 && r[0] >= 1 && (r[1] == -1 || r[1] >= r[0]) {
		first, last = r[0], r[1]
	} else if len(r) > 0 {
		return "", badField("view_range", "Input should be [first, last], from 1; last may be -1")
	}
	err = c.At(files.Path(req.Path), 0, func(p *safepath.Place) error {
		content, err := readText(p)
		output = fmt.Sprintf("Here's the result of running `cat -n` on %s:\n%s", req.Path, numbered(content, first, last))
		return err
	})
	if !errors.Is(err, files.IsDirectory) {
		return output, err
	}
	found, err := c.collect(req.Path, func(e safepath.Entry) (take, enter bool) { return !hidden(e), !hidden(e) && e.Depth < 2 })
	lines := []string{fmt.Sprintf("Files and directories up to 2 levels deep in %s, without hidden ones:", req.Path)}
	for _, f := range found {
		lines = append(lines, f.Path)
	}
	return text.Clip(strings.Join(lines, "\n")+"\n", maxView), err
}

// numbered returns lines first to last, counted from 1, as cat -n does. A last of -1 is the end.
func numbered(content string, first, last int) string {
	var out strings.Builder
	n := 0
	for line := range strings.Lines(content) {
		n++
		if last >= 0 && n > last || out.Len() > maxView {
			break
		} else if n >= first {
			fmt.Fprintf(&out, "%6d\t%s\n", n, strings.TrimRight(line, "\r\n"))
		}
	}
	return text.Clip(out.String(), maxView)
}
