// Package docs_test checks the manual: its Go blocks compile, and its links lead somewhere.
package docs_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	declaration = regexp.MustCompile(`(?m)^(func|type|//go:embed) `)
	importBlock = regexp.MustCompile(`(?ms)^import \($.*?^\)$`)
	quoted      = regexp.MustCompile(`".*"`)
	importLine  = regexp.MustCompile(`(?m)^import (\w+) "(.+)"\n`)
)

func pages(t *testing.T) []string {
	t.Helper()
	all, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, all)
	return append(all, "../../README.md", "../../CONTRIBUTING.md", "../../CHANGELOG.md")
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// A block is either declarations or the body of a function. testdata/common.go.txt has the imports and the
// names that any page may take for granted, and testdata/PAGE.go.txt those of one page, whose imports win.
func TestGoBlocksCompile(t *testing.T) {
	packages := allPackages(t)
	for _, page := range pages(t) {
		for _, problem := range compile(t, packages, page, read(t, page)) {
			t.Error(problem)
		}
	}

	problems := compile(t, packages, "wrong.md", "Text.\n\n```go\nopts := apply.Options{Manager: \"a\"}\n```\n")
	require.Len(t, problems, 1, "the check must be able to fail")
	assert.Contains(t, problems[0], "wrong.md:4: unknown field Manager")
}

var files = token.NewFileSet()

// importerOf builds the packages, and returns an importer of them.
func importerOf(t *testing.T, paths []string) types.Importer {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, paths...)...)
	list.Stderr = os.Stderr
	output, err := list.Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = export
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// allPackages imports whatever a file in testdata names.
func allPackages(t *testing.T) types.Importer {
	t.Helper()
	contexts, err := filepath.Glob("testdata/*.go.txt")
	require.NoError(t, err)
	var paths []string
	for _, file := range contexts {
		for _, line := range importLine.FindAllStringSubmatch(read(t, file), -1) {
			paths = append(paths, line[2])
		}
	}
	return importerOf(t, paths)
}

// compile returns the type errors of a page's blocks. A block may leave a variable unused.
func compile(t *testing.T, packages types.Importer, page, text string) (problems []string) {
	t.Helper()
	code := read(t, "testdata/common.go.txt")
	if own, err := os.ReadFile("testdata/" + strings.TrimSuffix(filepath.Base(page), ".md") + ".go.txt"); err == nil {
		code += string(own)
	}
	for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		block := fmt.Sprintf("\n//line %s:%d\n%s", filepath.Base(page), 1+strings.Count(text[:at[2]], "\n"), text[at[2]:at[3]])
		switch {
		case declaration.MatchString(block):
			code += block
		case strings.Contains(block, "return ctrl.Result{"):
			code += "\nfunc _() (ctrl.Result, error) {" + block + "panic(0) }\n"
		default:
			code += "\nfunc _() error {" + block + "panic(0) }\n"
		}
	}
	shown := importBlock.FindString(code) // for the reader; the imports that count are those in testdata
	code = strings.Replace(code, shown, strings.Repeat("\n", strings.Count(shown, "\n")), 1)
	for _, path := range quoted.FindAllString(shown, -1) {
		if !strings.Contains(code, " "+path+"\n") {
			problems = append(problems, page+": unknown import "+path)
		}
	}
	paths, imports := map[string]string{}, ""
	for _, line := range importLine.FindAllStringSubmatch(code, -1) {
		paths[line[1]] = line[2]
	}
	code = importLine.ReplaceAllString(code, "")
	for name, path := range paths {
		if regexp.MustCompile(`\b` + name + `\.[A-Z]`).MatchString(code) {
			imports += fmt.Sprintf("import %s %q\n", name, path)
		}
	}
	file, err := parser.ParseFile(files, filepath.Base(page)+".go", "package docs\n"+imports+code, 0)
	if err != nil {
		return []string{err.Error()}
	}
	config := types.Config{Importer: packages, Error: func(err error) {
		if !strings.Contains(err.Error(), "and not used") {
			problems = append(problems, err.Error())
		}
	}}
	_, _ = config.Check("docs", files, []*ast.File{file}, nil) // each error has gone to config.Error
	return problems
}
