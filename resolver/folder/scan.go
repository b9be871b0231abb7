package folder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// FileError is a file that cannot be used at all. It quotes none of its values.
type FileError struct {
	File string
	// Line is 0 if the fault is not on one line.
	Line    int
	Message string

	temporary bool // the file system's fault, not the content's
}

func (e *FileError) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}

func unreadable(path string, err error) *FileError {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &FileError{File: path, Message: "cannot be read: " + err.Error(), temporary: !errors.Is(err, errTooLarge)}
}

// file is a manifest as the file system last showed it.
type file struct {
	path  string
	stamp stamp
}

// stdinPath stands for Options.Stdin among the paths, and stdinName in messages.
const stdinPath, stdinName = "-", "standard input"

// isStdin reports whether f is standard input, which has no stamp and never changes.
func (f file) isStdin() bool { return f.stamp == stamp{} }

func (f file) same(other file) bool {
	if f.isStdin() || other.isStdin() {
		return f.isStdin() == other.isStdin()
	}
	return f.path == other.path && f.stamp.equal(other.stamp)
}

func sameFiles(a, b []file) bool { return slices.EqualFunc(a, b, file.same) }

// scan lists the manifests in paths, following symlinks. It skips hidden
// names, which is where editors keep their copies and a kubelet its versions.
// watch, if set, is called with each path whose changes its folder does not report.
// With an error, it still returns the files that it found.
func scan(paths []string, options *Options, watch func(string)) ([]file, error) {
	s := scanner{files: []file{}, exclude: options.Exclude, watch: watch}
	for _, path := range paths {
		if path == stdinPath && options.Stdin != nil {
			s.files = append(s.files, file{path: stdinName})
			continue
		}
		if s.watch != nil {
			s.watchNamed(filepath.Clean(path))
		}
		s.note(s.visit(filepath.Clean(path), true))
	}
	return s.files, s.failure
}

type scanner struct {
	exclude []string
	watch   func(string)
	files   []file
	folders []fs.FileInfo // those being visited, to end a loop of symlinks
	failure error         // the first
}

func (s *scanner) note(err error) { s.failure = cmp.Or(s.failure, err) }

// watchNamed also watches the folder of each link on the way to path, since a release may repoint it.
func (s *scanner) watchNamed(path string) {
	s.watch(path)
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Readlink(path); err == nil {
			s.watch(filepath.Dir(path))
		}
	}
}

func (s *scanner) visit(path string, named bool) error {
	if slices.ContainsFunc(s.exclude, func(glob string) bool { return matchesEnd(glob, path) }) {
		return nil
	}
	isManifest := named || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
	info, err := os.Stat(path)
	switch {
	case err != nil:
		// A dangling link may be a folder of credentials that is not mounted. Anything
		// else that is gone by now was somebody's temporary file.
		if _, stillThere := os.Lstat(path); isManifest || !errors.Is(stillThere, fs.ErrNotExist) {
			return unreadable(path, err)
		}
	case info.IsDir():
		return s.visitFolder(path, info)
	case isManifest && !named && !info.Mode().IsRegular():
		return &FileError{File: path, Message: "is not a regular file", temporary: true}
	case isManifest:
		s.files = append(s.files, file{path, stampOf(info)})
	}
	return nil
}

// matchesEnd reports whether glob matches path, or what follows any separator in it.
func matchesEnd(glob, path string) bool {
	glob = filepath.Clean(strings.TrimPrefix(glob, "**/"))
	for more := true; more; _, path, more = strings.Cut(path, string(filepath.Separator)) {
		if matches, _ := filepath.Match(glob, path); matches { // Open has checked the glob.
			return true
		}
	}
	return false
}

func (s *scanner) visitFolder(path string, info fs.FileInfo) error {
	if slices.ContainsFunc(s.folders, func(above fs.FileInfo) bool { return os.SameFile(above, info) }) {
		return nil
	}
	s.folders = append(s.folders, info)
	defer func() { s.folders = s.folders[:len(s.folders)-1] }()

	entries, err := os.ReadDir(path)
	if err != nil {
		return unreadable(path, err)
	}
	s.files = slices.Grow(s.files, len(entries))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		inner := filepath.Join(path, entry.Name())
		if s.watch != nil && !entry.Type().IsRegular() {
			s.watch(inner)
		}
		s.note(s.visit(inner, false))
	}
	return nil
}
