package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

// disk opens paths as the user typed them, so that errors quote them that way.
// os.DirFS refuses those that are absolute or start with "..".
type disk struct{}

func (disk) Open(name string) (fs.File, error)     { return os.Open(name) }
func (disk) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// readManifests gives up when ctx ends, since a terminal or a pipe may never.
func readManifests(ctx context.Context, paths []string) ([]apply.Object, error) {
	var objects []apply.Object
	done := make(chan error, 1)
	go func() {
		var err error
		objects, err = readPaths(paths)
		done <- err
	}()
	select {
	case err := <-done:
		return objects, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func readPaths(paths []string) ([]apply.Object, error) {
	if slices.Equal(paths, []string{"-"}) {
		return bundle.Read(os.Stdin)
	}
	slashed := make([]string, len(paths))
	for i, path := range paths {
		slashed[i] = filepath.ToSlash(path)
	}
	return bundle.ReadFS(disk{}, slashed...)
}
