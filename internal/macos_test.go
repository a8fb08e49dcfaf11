package internal_test

import (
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
			file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
			if err == nil && !strings.HasPrefix(name, root+"/") { // of a library, only the declarations matter
				for _, declaration := range file.Decls {
					if f, ok := declaration.(*ast.FuncDecl); ok {
						f.Body = nil
					}
				}
			}
			return file, err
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
