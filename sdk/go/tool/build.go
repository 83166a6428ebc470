package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

const (
	adapterPackage          = "wasm-apiserver.io/sdk/kubebuilder"
	controllerRuntime       = "sigs.k8s.io/controller-runtime"
	oldestControllerRuntime = "v0.18"
)

var tagsByPackage = map[string]string{
	// A plugin links these parts of the SDK only if it already has the package.
	"net/http":                          "plugin_net_http",
	"k8s.io/apimachinery/pkg/util/rand": "plugin_apimachinery_rand",
	// gRPC's tracing has templates, for whose sake the linker would keep every exported method.
	"google.golang.org/grpc": "grpcnotrace",
}

// The releases of controller-runtime that changed what a manager or an informer must have.
var adapterChanges = []string{"v0.19", "v0.21", "v0.23", "v0.25"}

var (
	isIgnored     = regexp.MustCompile(`(?m)^\x{FEFF}?//go:build ignore\s*$`)
	failedPackage = regexp.MustCompile(`(?m)^# (\S+)`)
)

// program is a plugin's main package, with all that it imports.
type program struct {
	module string
	// "." or the entry file.
	target string
	// The main package comes last.
	packages []listedPackage
}

type listedPackage struct {
	ImportPath, Dir  string
	Imports, GoFiles []string
	Module           struct{ Path, Version string }
}

func goCommand(arguments ...string) *exec.Cmd {
	command := exec.Command("go", arguments...)
	command.Stderr = os.Stderr
	return command
}

func build(buildDir string) error {
	plugin, err := load(buildDir)
	if err != nil {
		return err
	}
	tags, err := plugin.tags()
	if err != nil {
		return err
	}
	reportUnsupported(plugin)
	compiled := make(chan error)
	go func() { compiled <- plugin.compile(tags, filepath.Join(buildDir, "module.wasm")) }()
	markers, problems := readMarkers(plugin)
	// Code that does not compile has unreadable markers too, which would only be noise.
	if err := <-compiled; err != nil {
		return err
	}
	if problems != nil {
		return fmt.Errorf("its types and markers cannot be made into a schema:\n%w", problems)
	}
	text, err := json.Marshal(markers)
	return errors.Join(err, os.WriteFile(filepath.Join(buildDir, "markers.json"), text, 0o666))
}

func load(buildDir string) (*program, error) {
	goMod, err := os.ReadFile("go.mod")
	if err != nil {
		return nil, err
	}
	plugin := &program{module: modfile.ModulePath(goMod), target: "."}
	if entry, _ := os.ReadFile(entryFile); isIgnored.Match(entry) {
		plugin.target = entryFile
		if err := enterWorkspace(buildDir); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.Setenv("GOOS", "wasip1"), os.Setenv("GOARCH", "wasm"), os.Setenv("CGO_ENABLED", "0")); err != nil {
		return nil, err
	}
	listed, err := goCommand("list", "-mod=readonly", "-deps", "-json=ImportPath,Dir,Imports,GoFiles,Module", plugin.target).Output()
	if err != nil {
		return nil, errors.New("its packages cannot be loaded for Wasm (GOOS=wasip1): see what Go says above")
	}
	for decoder := json.NewDecoder(bytes.NewReader(listed)); decoder.More(); {
		var next listedPackage
		if err := decoder.Decode(&next); err != nil {
			return nil, err
		}
		plugin.packages = append(plugin.packages, next)
	}
	if plugin.find("wasm-apiserver.io/sdk/internal/guest") == nil {
		return nil, errors.New("it does not import wasm-apiserver.io/sdk/plugin. In a kubebuilder project, run `wasm-apiserver plugin new . --from-kubebuilder`")
	}
	return plugin, nil
}

// enterWorkspace joins the SDK to a project whose go.mod knows nothing of it. The adapter then builds with the
// project's own controller-runtime.
func enterWorkspace(buildDir string) error {
	work, sdk := filepath.Join(buildDir, "go.work"), filepath.Join(buildDir, "sdk")
	if err := errors.Join(os.RemoveAll(work), os.Setenv("GOWORK", work)); err != nil {
		return err
	}
	if goCommand("work", "init", filepath.Dir(buildDir), sdk, filepath.Join(sdk, "kubebuilder")).Run() != nil {
		return errors.New("Go cannot use its go.mod: see what Go says above")
	}
	return nil
}

func (p *program) find(path string) *listedPackage {
	if index := slices.IndexFunc(p.packages, func(own listedPackage) bool { return own.ImportPath == path }); index >= 0 {
		return &p.packages[index]
	}
	return nil
}

// ownPackages are those of its module, and of modules below it, such as one for its API.
func (p *program) ownPackages() (own []listedPackage) {
	for index, listed := range p.packages {
		if index == len(p.packages)-1 || strings.HasPrefix(listed.ImportPath+"/", p.module+"/") {
			own = append(own, listed)
		}
	}
	return own
}

func (p *program) tags() (tags []string, err error) {
	for path, tag := range tagsByPackage {
		if p.find(path) != nil {
			tags = append(tags, tag)
		}
	}
	if manager := p.find(controllerRuntime + "/pkg/manager"); manager != nil && p.find(adapterPackage) != nil {
		release := semver.MajorMinor(manager.Module.Version)
		if semver.Compare(release, oldestControllerRuntime) < 0 {
			return nil, fmt.Errorf("it has controller-runtime %s, and needs %s or later: run `go get %s@latest`", manager.Module.Version, oldestControllerRuntime, controllerRuntime)
		}
		for _, change := range adapterChanges {
			if semver.Compare(release, change) < 0 {
				tags = append(tags, "controller_runtime_before_"+change)
			}
		}
	}
	slices.Sort(tags)
	return tags, nil
}

func (p *program) compile(tags []string, output string) error {
	// The SDK reaches into the runtime to seed its generator again, which -checklinkname would refuse.
	command := goCommand("build", "-mod=readonly", "-buildmode=c-shared", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -checklinkname=0", "-tags="+strings.Join(tags, ","), "-o", output, p.target)
	var printed strings.Builder
	command.Stderr = io.MultiWriter(os.Stderr, &printed)
	if command.Run() == nil {
		return nil
	}
	for _, failed := range failedPackage.FindAllStringSubmatch(printed.String(), -1) {
		isOwn := slices.ContainsFunc(p.ownPackages(), func(own listedPackage) bool { return own.ImportPath == failed[1] })
		if !isOwn && p.find(failed[1]) != nil {
			return fmt.Errorf("the package %s does not build for Wasm (GOOS=wasip1). Do without it, or put its use in a file with `//go:build !wasip1`. It is imported like this:\n  %s",
				failed[1], strings.Join(p.importChain(failed[1]), "\n  imports "))
		}
	}
	return errors.New("it does not compile for Wasm (GOOS=wasip1): see what Go says above")
}

// importChain leads from one of the plugin's own packages to this one, by the shortest way.
func (p *program) importChain(path string) []string {
	var chains [][]string
	for _, own := range p.ownPackages() {
		chains = append(chains, []string{own.ImportPath})
	}
	for seen := map[string]bool{}; len(chains) > 0; chains = chains[1:] {
		last := chains[0][len(chains[0])-1]
		if last == path {
			return chains[0]
		}
		if listed := p.find(last); listed != nil && !seen[last] {
			for _, next := range listed.Imports {
				chains = append(chains, append(slices.Clone(chains[0]), next))
			}
		}
		seen[last] = true
	}
	return []string{path}
}
