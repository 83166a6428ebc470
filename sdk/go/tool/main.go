// Command tool is the part of `wasm-apiserver plugin` that has to understand Go. It runs in a plugin's folder.
//
//	tool build BUILD-DIR   writes module.wasm and markers.json there
//	tool entry NAME        writes a kubebuilder project's plugin.go
package main

import (
	"fmt"
	"os"
)

// entryFile is all of a kubebuilder project's plugin. A build constraint keeps it out of the project's own builds.
const entryFile = "plugin.go"

func main() {
	commands := map[string]func(string) error{"build": build, "entry": writeEntry}
	if len(os.Args) != 3 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: tool build BUILD-DIR | tool entry NAME")
		os.Exit(2)
	}
	if err := commands[os.Args[1]](os.Args[2]); err != nil {
		// Standard output is for the reason, and standard error for what Go has to say.
		fmt.Println(err)
		os.Exit(1)
	}
}

func warn(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, "warning: "+format+"\n", arguments...)
}
