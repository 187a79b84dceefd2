package bundle

import (
	"cmp"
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
// as you like. Blank input is an error, but a comment or "---" alone is not.
//
// Values are read as kubectl reads them, so an unquoted yes or off is a
// boolean. Unlike kubectl, Read refuses a key that has two different values,
// and an object that is given twice with different content. An exact repeat is
// dropped. An error names the line and the cause, and comes with no objects.
//
// One call reads at most 64 MiB, and a document or List of at most 16 MiB. To stay within 1 GiB
// of memory it also refuses more than 10,000,000 values, 200 levels of nesting, or aliases that expand to over 16 MiB.
func Read(r io.Reader) ([]apply.Object, error) {
	if object.IsNil(r) {
		return nil, errors.New("read manifests: the reader is nil")
	}
	var reader manifest.Reader
	if err := reader.Read("", r); err != nil {
		return nil, readError{err}
	}
	return reader.Objects, nil
}

// ReadFS is [Read] for files and folders of fsys, or for all of it when no path
// is given. The limits hold for all the files together.
//
// A file that you name is read whatever it is called. A folder gives its .yaml,
// .yml and .json files in lexical order, subfolders included, and must hold at
// least one. As with go:embed, names in it that start with a dot are passed
// over. Links are followed. A broken link is an error, and so is a link to a
// folder inside a linked folder, since it could lead in a circle.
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
		files, err := manifestFiles(fsys, path.Clean(root), false)
		if err != nil || len(files) == 0 {
			return nil, readError{fmt.Errorf("read %s: %w", root, cmp.Or(err, errors.New("the folder holds no .yaml, .yml or .json file")))}
		}
		for _, name := range files {
			file, err := fsys.Open(name)
			if err != nil {
				return nil, readError{fmt.Errorf("read %s: %w", name, err)}
			}
			if err := cmp.Or(reader.Read(name, file), file.Close()); err != nil {
				return nil, readError{err}
			}
		}
	}
	return reader.Objects, nil
}

func manifestFiles(fsys fs.FS, root string, inLink bool) (files []string, err error) {
	err = fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
		hidden := name != root && strings.HasPrefix(path.Base(name), ".")
		var info fs.FileInfo
		if err == nil && !hidden && entry.Type()&fs.ModeSymlink != 0 {
			info, err = fs.Stat(fsys, name)
		}
		switch linksToFolder := err == nil && info != nil && info.IsDir(); {
		case err != nil:
			return err
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case linksToFolder && inLink:
			return fmt.Errorf("%s is a link to a folder, inside a linked folder", name)
		case linksToFolder:
			linked, err := manifestFiles(fsys, name, true)
			files = append(files, linked...)
			return err
		case !entry.IsDir() && !hidden && (name == root || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))):
			files = append(files, name)
		}
		return nil
	})
	return files, err
}

// readError prints as one line, whatever the names of files and objects hold.
type readError struct{ error }

func (e readError) Error() string { return object.Escape(e.error.Error()) }
func (e readError) Unwrap() error { return e.error }
