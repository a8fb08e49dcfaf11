package internal_test

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	loader "golang.org/x/tools/go/packages"
)

// TestLauncherTypeChecksForMacOS stands in for a cross-compilation, which takes minutes.
func TestLauncherTypeChecksForMacOS(t *testing.T) {
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := loader.Load(&loader.Config{
		Mode: loader.NeedName | loader.NeedImports | loader.NeedDeps | loader.NeedSyntax | loader.NeedTypes,
		Env:  append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0"),
		ParseFile: func(files *token.FileSet, name string, source []byte) (*ast.File, error) {
			if strings.HasPrefix(name, root+"/") {
				return parser.ParseFile(files, name, source, parser.SkipObjectResolution)
			}
			return parseDeclarations(files, name, source)
		},
	}, module+"cmd/launcher")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	loader.Visit(loaded, nil, func(p *loader.Package) {
		if strings.HasPrefix(p.PkgPath, module) {
			checked++
			for _, err := range p.Errors {
				t.Error(err)
			}
		}
	})
	if checked < len(layers) {
		t.Errorf("only %d of our packages were checked", checked)
	}
}

// parseDeclarations parses a library's file, of which only the declarations matter.
func parseDeclarations(files *token.FileSet, name string, source []byte) (*ast.File, error) {
	file, err := parser.ParseFile(files, name, withoutBodies(source), parser.SkipObjectResolution)
	if err != nil { // it is not laid out as gofmt would
		file, err = parser.ParseFile(files, name, source, parser.SkipObjectResolution)
	}
	for _, declaration := range file.Decls {
		if f, ok := declaration.(*ast.FuncDecl); ok {
			f.Body = nil
		}
	}
	return file, err
}

// withoutBodies cuts out comments and the bodies of functions, which are most of the text.
func withoutBodies(source []byte) (kept []byte) {
	for len(source) > 0 {
		var line []byte
		line, source, _ = bytes.Cut(source, []byte("\n"))
		if bytes.HasPrefix(bytes.TrimLeft(line, "\t"), []byte("//")) {
			continue
		}
		if signature, opens := bytes.CutSuffix(line, []byte(" {")); opens && bytes.HasPrefix(line, []byte("func ")) {
			rest, empty := bytes.CutPrefix(source, []byte("}\n"))
			if !empty {
				_, rest, _ = bytes.Cut(source, []byte("\n}\n"))
			}
			line, source = signature, rest
		}
		kept = append(append(kept, line...), '\n')
	}
	return kept
}
