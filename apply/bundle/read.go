package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/manifest"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Read reads YAML or JSON manifests and gives their objects in order, with
// lists flattened. Each is an *unstructured.Unstructured; append typed objects
// as you like. A stream that holds no object is not an error.
//
// Values are read as kubectl reads them, so an unquoted yes or off is a
// boolean. Unlike kubectl, Read refuses a key that has two different values,
// and an object that is given twice with different content. An exact repeat is
// dropped. An error names the line and the cause, and comes with no objects.
//
// One call reads at most 64 MiB and ten million values, nested at most 200
// levels deep. docs/bundle.md has all the limits.
func Read(r io.Reader) ([]apply.Object, error) {
	if object.IsNil(r) {
		return nil, errors.New("read manifests: the reader is nil")
	}
	var reader manifest.Reader
	if err := reader.Read("", r); err != nil {
		return nil, err
	}
	return objectsOf(&reader), nil
}

// ReadFS is [Read] for files and folders of fsys, or for all of it when no path
// is given. The limits hold for all the files together.
//
// A file that you name is read whatever it is called. A folder gives its .yaml,
// .yml and .json files in lexical order, subfolders included, and must hold at
// least one. As with go:embed, names in it that start with a dot are passed
// over. Links to files are followed; links to subfolders are not.
func ReadFS(fsys fs.FS, paths ...string) ([]apply.Object, error) {
	if object.IsNil(fsys) {
		return nil, errors.New("read manifests: the file system is nil")
	}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	var reader manifest.Reader
	for _, root := range paths {
		if root == "" {
			return nil, errors.New("read manifests: a path is empty")
		}
		files, err := manifestFiles(fsys, path.Clean(root))
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", root, err)
		}
		for _, file := range files {
			if err := readFile(&reader, fsys, file); err != nil {
				return nil, err
			}
		}
	}
	return objectsOf(&reader), nil
}

func manifestFiles(fsys fs.FS, root string) ([]string, error) {
	var files []string
	err := fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := name != root && strings.HasPrefix(entry.Name(), ".")
		wanted := name == root || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
		switch {
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case !entry.IsDir() && !hidden && wanted:
			files = append(files, name)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = errors.New("the folder holds no .yaml, .yml or .json file")
	}
	return files, err
}

func readFile(reader *manifest.Reader, fsys fs.FS, name string) error {
	file, err := fsys.Open(name)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return errors.Join(reader.Read(name, file), file.Close())
}

func objectsOf(reader *manifest.Reader) []apply.Object {
	objects := make([]apply.Object, len(reader.Objects))
	for i, obj := range reader.Objects {
		objects[i] = obj
	}
	return objects
}
