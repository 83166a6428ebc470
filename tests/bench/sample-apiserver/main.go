// Command sample-apiserver is Kubernetes' own example of an aggregated server, whose API the plugin wardle has too.
package main

import (
	"context"
	"os"

	"k8s.io/sample-apiserver/pkg/cmd/server"
)

func main() {
	options := server.NewWardleServerOptions(os.Stdout, os.Stderr)
	if server.NewCommandStartWardleServer(context.Background(), options, false).Execute() != nil {
		os.Exit(1)
	}
}
