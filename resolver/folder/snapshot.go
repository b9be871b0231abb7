package folder

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/internal/object"
)

// maxFileSize holds some 30,000 usual objects.
const maxFileSize = 16 << 20

// snapshot is the objects of one reading of the files.
type snapshot struct {
	kinds      resolver.Kinds
	catalog    object.Catalog
	objects    map[object.Key]*object.Object
	namespaces map[string]bool // those that anything is declared in
	notes      []resolver.Finding
}

func newSnapshot(kinds resolver.Kinds) *snapshot {
	return &snapshot{kinds: kinds, objects: map[object.Key]*object.Object{}, namespaces: map[string]bool{}}
}

func load(files []file, kinds resolver.Kinds) (*snapshot, error) {
	s := newSnapshot(kinds)
	var errs []error
	for _, f := range files {
		data, err := readLimited(f.path, maxFileSize)
		if err != nil {
			errs = append(errs, unreadable(f.path, err))
			continue
		}
		// A digest of the content would let the audit log give away a weak secret.
		errs = append(errs, s.addFile(f.path, f.ModTime().UTC().Format(time.RFC3339Nano), data))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for name := range s.namespaces {
		if implied := object.NewNamespace(&metav1.ObjectMeta{Name: name}); s.objects[implied.Key] == nil {
			s.catalog.Set(implied.Key, implied)
		}
	}
	return s, nil
}

func readLimited(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("it is larger than %d KiB", limit>>10)
	}
	return data, err
}

func (s *snapshot) addFile(path, version string, data []byte) error {
	for doc, err := range documents(data) {
		if err == nil {
			err = s.addManifest(manifest{document: doc, file: path, version: version})
		}
		if err != nil {
			err.File = path
			return err
		}
	}
	return nil
}

func (s *snapshot) add(o *object.Object) *FileError {
	if first := s.objects[o.Key]; first != nil {
		return &FileError{Line: o.Origin.Line(""), Message: fmt.Sprintf(
			"%s is also defined at %s:%d: remove one", o.Name, first.Origin.File, first.Origin.Line(""))}
	}
	s.objects[o.Key] = o
	s.catalog.Set(o.Key, o)
	return nil
}

// lacksCredentialOf reports whether s has lost something whose absence sends a
// request on to a broader credential.
func (s *snapshot) lacksCredentialOf(before *snapshot) bool {
	for key, o := range before.objects {
		if decidesLevel(o) && s.objects[key] == nil {
			return true
		}
	}
	return false
}

func decidesLevel(o *object.Object) bool { return o.Secret != nil || o.Owner != nil }

// checkNotTruncated refuses to take an emptied file of credentials at its word: a
// shell empties it first, however long "decrypt > file" then takes.
func (s *snapshot) checkNotTruncated(before *snapshot, files []file) error {
	empty := map[string]bool{}
	for _, f := range files {
		empty[f.path] = f.Size() == 0
	}
	for key, o := range before.objects {
		if decidesLevel(o) && s.objects[key] == nil && empty[o.Origin.File] {
			return &FileError{File: o.Origin.File, Message: "is empty, and held " + o.Name + ": finish writing it, or delete it"}
		}
	}
	return nil
}
