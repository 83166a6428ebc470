package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/imports"
)

// Where kubebuilder and Operator SDK have put a project's main package.
var mainFolders = []string{"cmd", ".", "cmd/*"}

// The manager's options that say what its controllers see and do. The others are about its process.
var keptOptions = []string{"Scheme", "Cache", "Client", "Controller"}

// What has been left out leaves such lines behind.
var blankAtBrace = regexp.MustCompile(`({)\n\n|\n\n(\t*})`)

const header = `//go:build ignore

// This file makes the project a wasm-apiserver plugin: run "wasm-apiserver plugin build". It was made from %s,
// less what only a process needs. It is yours to edit, and runs once, while the plugin is built.
package main

`

// project is a main package.
type project struct {
	positions *token.FileSet
	files     []*ast.File
}

func writeEntry(name string) error {
	for _, folder := range mainFolders {
		folders, _ := filepath.Glob(folder)
		for _, dir := range folders {
			main, err := parseMain(dir)
			if err != nil {
				return err
			}
			source, err := main.entry(name)
			if err != nil {
				return err
			}
			if source != nil {
				return os.WriteFile(entryFile, source, 0o666)
			}
		}
	}
	return errors.New("no main package in cmd or here calls controller-runtime's NewManager: write plugin.go by hand, as the manual's page on kubebuilder shows")
}

func parseMain(dir string) (*project, error) {
	main := &project{positions: token.NewFileSet()}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(main.positions, path, nil, 0)
		if err != nil {
			return nil, err
		}
		if file.Name.Name == "main" {
			main.files = append(main.files, file)
		}
	}
	return main, nil
}

// entry is nil if the package makes no manager.
func (p *project) entry(name string) ([]byte, error) {
	for _, file := range p.files {
		for _, declaration := range file.Decls {
			function, _ := declaration.(*ast.FuncDecl)
			if function == nil || function.Body == nil {
				continue
			}
			made := slices.IndexFunc(function.Body.List, func(own ast.Stmt) bool { return managerCall(own, importsOf(file)) != nil })
			if made < 0 {
				continue
			}
			place := p.positions.Position(function.Pos()).Filename
			if function.Recv != nil || function.Type.Params.NumFields() > 0 || function.Type.Results.NumFields() > 1 {
				return nil, fmt.Errorf("%s makes its manager in %s, whose arguments cannot be known: write plugin.go by hand, as the manual's page on kubebuilder shows", place, function.Name)
			}
			adapt(function.Body, made, name, importsOf(file))
			function.Body.List = slice(function.Body.List, made)
			return p.print(fmt.Sprintf(header, filepath.ToSlash(place)), function)
		}
	}
	return nil, nil
}

func isManagerPackage(path string) bool {
	return path == controllerRuntime || path == controllerRuntime+"/pkg/manager"
}

// managerCall finds the call in `mgr, err := ctrl.NewManager(config, options)`.
func managerCall(statement ast.Stmt, imported map[string]string) *ast.CallExpr {
	if assignment, is := statement.(*ast.AssignStmt); is && len(assignment.Lhs) == 2 {
		if call, is := assignment.Rhs[0].(*ast.CallExpr); is && len(call.Args) == 2 {
			if qualifier, member := qualified(call.Fun); isManagerPackage(imported[qualifier]) && (member == "NewManager" || member == "New") {
				return call
			}
		}
	}
	return nil
}

// adapt puts the adapter in the place of whatever needs a process.
func adapt(body *ast.BlockStmt, made int, name string, imported map[string]string) {
	call := managerCall(body.List[made], imported)
	call.Fun = &ast.SelectorExpr{X: &ast.Ident{Name: "kubebuilder", NamePos: call.Pos()}, Sel: ast.NewIdent("NewManager")}
	call.Args[0] = &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(name), ValuePos: call.Args[0].Pos()}
	ast.Inspect(body, func(node ast.Node) bool {
		qualifier, member := qualified(node)
		if strings.HasPrefix(imported[qualifier], controllerRuntime) && slices.Contains([]string{"GetConfig", "GetConfigOrDie", "SetupSignalHandler"}, member) {
			node.(*ast.SelectorExpr).X.(*ast.Ident).Name = "kubebuilder"
		}
		if literal, is := node.(*ast.CompositeLit); is {
			if qualifier, member := qualified(literal.Type); isManagerPackage(imported[qualifier]) && member == "Options" {
				literal.Elts = slices.DeleteFunc(literal.Elts, func(option ast.Expr) bool {
					pair, _ := option.(*ast.KeyValueExpr)
					return pair != nil && !slices.Contains(keptOptions, fmt.Sprint(pair.Key))
				})
			}
		}
		return true
	})
}

// print writes the function as the main one, after the declarations that it needs.
func (p *project) print(header string, function *ast.FuncDecl) ([]byte, error) {
	source := bytes.NewBufferString(header + "import (\n")
	for _, file := range p.files {
		for _, spec := range file.Imports {
			// These plugins sign in to clouds, and are most of a small project's size.
			if !strings.Contains(spec.Path.Value, "k8s.io/client-go/plugin/pkg/client/auth") {
				fmt.Fprintln(source, p.text(spec))
			}
		}
	}
	fmt.Fprintf(source, "\n%q\n)\n", adapterPackage)
	for _, declaration := range neededBy(function, p.files) {
		fmt.Fprintf(source, "\n%s\n", p.text(declaration))
	}
	fmt.Fprintf(source, "\n%s\n", p.text(function))
	if function.Name.Name != "main" {
		call := function.Name.Name + "()"
		if function.Type.Results.NumFields() == 1 {
			call = "if err := " + call + "; err != nil {\npanic(err)\n}"
		}
		fmt.Fprintf(source, "\nfunc main() {\n%s\n}\n", call)
	}
	return imports.Process(entryFile, blankAtBrace.ReplaceAll(source.Bytes(), []byte("$1\n$2")), nil)
}

func (p *project) text(node ast.Node) string {
	var text strings.Builder
	_ = printer.Fprint(&text, p.positions, node)
	return text.String()
}
