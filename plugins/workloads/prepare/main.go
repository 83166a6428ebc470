// Command prepare writes what the workloads plugin's build takes from its dependencies into ../.build.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	// go.mod replaces this module, so go.sum does not cover it.
	etcdClient    = "go.etcd.io/etcd/client/pkg/v3@v3.6.4"
	etcdClientSum = "h1:9HBYrjppeOfFjBjaMTRxT3R7xT0GLK8EJMVC4xg6ok0="
	buildDir      = "../.build"
)

// Kubernetes' registry imports etcd's client, though the plugin never calls it. Only these files do not build for Wasm.
var unportable = []string{"fileutil/lock_flock.go", "fileutil/lock_unix.go", "fileutil/purge.go", "logutil/zap_journal.go"}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run() error {
	if err := copyEtcdClient(); err != nil {
		return err
	}
	kubernetes, err := download("..", "k8s.io/kubernetes")
	if err != nil {
		return err
	}
	definitions, err := readDefinitions(filepath.Join(kubernetes.Dir, "api/openapi-spec/v3"))
	if err != nil {
		return err
	}
	text, err := json.Marshal(definitions)
	return errors.Join(err, os.WriteFile(filepath.Join(buildDir, "definitions.json"), text, 0o666))
}

type module struct{ Dir, Sum string }

func download(dir, name string) (found module, err error) {
	command := exec.Command("go", "mod", "download", "-C", dir, "-json", name)
	command.Stderr = os.Stderr
	printed, err := command.Output()
	if err != nil {
		return found, fmt.Errorf("cannot download %s: %s", name, bytes.TrimSpace(printed))
	}
	return found, json.Unmarshal(printed, &found)
}

func copyEtcdClient() error {
	source, err := download(".", etcdClient)
	if err != nil {
		return err
	}
	if source.Sum != etcdClientSum {
		return fmt.Errorf("%s has the checksum %s, not %s", etcdClient, source.Sum, etcdClientSum)
	}
	copied := filepath.Join(buildDir, "etcd-client")
	err = errors.Join(os.RemoveAll(copied), os.CopyFS(copied, os.DirFS(source.Dir)))
	for _, file := range unportable {
		err = errors.Join(err, os.Remove(filepath.Join(copied, file)))
	}
	return err
}
