package folder

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/object"
)

// maxFileSize holds some 30,000 usual objects.
const maxFileSize = 16 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB: split it", maxFileSize>>20)

// content is what one file holds. It does not depend on any other file.
type content struct {
	path       string
	digest     [sha256.Size]byte
	objects    []*object.Object
	namespaces []string // the namespaces in which the file declares objects
	notes      []FileError
	// hasDocument is false for a file of only white space, comments and empty documents.
	hasDocument bool
	// isBlank is set for a file of only white space, as a program that failed leaves.
	isBlank bool
	fault   *FileError
}

// loader parses files, and caches the results so that only changed files are parsed again.
type loader struct {
	options *Options
	loaded  map[string]*loadedFile // by path
}

type loadedFile struct {
	file
	content *content
}

// isCurrent reports whether reading f again would give the same content.
func (l *loadedFile) isCurrent(f file) bool {
	return f.same(l.file) && (l.content.fault == nil || !l.content.fault.temporary)
}

// load returns the content of each file. A Secret whose data is the same as in current is not parsed again.
func (l *loader) load(files []file, current *snapshot) []*content {
	loaded := make(map[string]*loadedFile, len(files))
	contents := make([]*content, len(files))
	for i, f := range files {
		entry := l.loaded[f.path]
		if entry == nil {
			entry = &loadedFile{f, l.loadFile(f, nil, current)}
		} else if !entry.isCurrent(f) {
			entry = &loadedFile{f, l.loadFile(f, entry.content, current)}
		}
		loaded[entry.path], contents[i] = entry, entry.content
	}
	l.loaded = loaded
	return contents
}

// loadFile returns last if the file has the same bytes, as after a fresh checkout.
func (l *loader) loadFile(f file, last *content, current *snapshot) *content {
	data, err := l.read(f)
	if err != nil {
		return &content{path: f.path, fault: unreadable(f.path, err)}
	}
	digest := sha256.Sum256(data)
	if last != nil && last.digest == digest {
		return last
	}
	var version string
	if !f.isStdin() {
		// The version is not the file's digest, because a digest in the audit log could reveal a weak secret.
		version = f.stamp.modTime().UTC().Format(time.RFC3339Nano)
	}
	c := parseFile(f.path, version, data, l.options)
	c.digest, c.isBlank = digest, !c.hasDocument && len(bytes.TrimSpace(text.Decode(data))) == 0
	if !c.hasDocument && c.fault == nil && f.isStdin() {
		c.fault = &FileError{File: f.path, Message: "has no document: check the program that feeds the pipe"}
	} else if c.isBlank {
		c.notes = append(c.notes, FileError{File: f.path, Message: "is empty, so each request that it could narrow is refused: finish writing it, or delete it"})
	} else if !c.hasDocument {
		c.notes = append(c.notes, FileError{File: f.path, Message: "is empty, apart from comments: it holds no object"})
	}
	for _, o := range c.objects {
		o.Follow(current.get(o.Key))
	}
	return c
}

func (l *loader) read(f file) ([]byte, error) {
	source := l.options.Stdin
	if !f.isStdin() {
		opened, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		source = opened
	}
	data, err := io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errTooLarge
	}
	return data, err
}
