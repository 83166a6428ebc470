package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
)

const (
	aFile     = "a plugin has no files. Build the data in with //go:embed, or keep it in a ConfigMap or a Secret"
	aSocket   = "a plugin has no sockets. Send HTTP requests through http.DefaultTransport, to hosts that the operator allows"
	aListener = "a plugin cannot listen. Keep that server in a Deployment of its own"
	aProcess  = "a plugin cannot run programs. Have the controller make a Job"
	aConfig   = "a plugin has no kubeconfig. Use mgr.GetConfig()"
)

// unsupported is what compiles for Wasm, and fails when it is called.
var unsupported = []struct{ path, names, advice string }{
	{"os", "Open.*|Create.*|ReadFile|ReadDir|WriteFile|Mkdir.*|Remove.*|Rename|DirFS", aFile},
	{"io/ioutil", "ReadFile|ReadDir|WriteFile|Temp.*", aFile},
	{"path/filepath", "Walk|WalkDir|Glob", aFile},
	{"text/template", "ParseFiles|ParseGlob", aFile},
	{"html/template", "ParseFiles|ParseGlob", aFile},
	{"crypto/tls", "LoadX509KeyPair", aFile},
	{"net", "Dial.*|Lookup.*", aSocket},
	{"crypto/tls", "Dial.*", aSocket},
	{"net/http", "Transport", aSocket},
	{"net/smtp", "Dial|SendMail", aSocket},
	{"database/sql", "Open|OpenDB", aSocket},
	{"google.golang.org/grpc", "Dial|DialContext|NewClient", aSocket},
	{"net", "Listen|Listen(Config|Packet|TCP|UDP|Unix)", aListener},
	{"net/http", "ListenAndServe.*|Server", aListener},
	{"os/exec", "Command.*", aProcess},
	{controllerRuntime, "GetConfig.*", aConfig},
	{controllerRuntime + "/pkg/client/config", "GetConfig.*", aConfig},
	{"k8s.io/client-go/rest", "InClusterConfig", aConfig},
}

// reportUnsupported only warns, since the code may never be reached.
func reportUnsupported(plugin *program) {
	here, _ := os.Getwd()
	for _, own := range plugin.ownPackages() {
		for _, name := range own.GoFiles {
			relative, _ := filepath.Rel(here, filepath.Join(own.Dir, name))
			for _, finding := range findUnsupported(relative, nil) {
				warn("%s", finding)
			}
		}
	}
}

// findUnsupported reads the named file, unless it is given its source. The compiler reports one that does not parse.
func findUnsupported(name string, source any) (findings []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, source, 0)
	if err != nil {
		return nil
	}
	imports := importsOf(file)
	ast.Inspect(file, func(node ast.Node) bool {
		qualifier, member := qualified(node)
		for _, entry := range unsupported {
			if imports[qualifier] == entry.path && regexp.MustCompile("^("+entry.names+")$").MatchString(member) {
				place := files.Position(node.Pos())
				findings = append(findings, fmt.Sprintf("%s:%d: %s.%s cannot work: %s", name, place.Line, qualifier, member, entry.advice))
			}
		}
		return true
	})
	return findings
}

// importsOf gives each import's path by the name that the file most likely has for it.
func importsOf(file *ast.File) map[string]string {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		switch {
		case spec.Name != nil:
			imports[spec.Name.Name] = imported
		case imported == controllerRuntime:
			imports["controllerruntime"] = imported
		default:
			imports[path.Base(imported)] = imported
		}
	}
	return imports
}

// qualified splits `package.Member`. For anything else, both are empty.
func qualified(node ast.Node) (qualifier, member string) {
	if selector, is := node.(*ast.SelectorExpr); is {
		if name, is := selector.X.(*ast.Ident); is && name.Obj == nil {
			return name.Name, selector.Sel.Name
		}
	}
	return "", ""
}
