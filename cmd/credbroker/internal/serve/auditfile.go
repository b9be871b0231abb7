package serve

import (
	"io/fs"
	"log/slog"
	"os"
	"sync"
)

// auditFile appends to whichever file is at its path, which other programs may rotate. It is safe for concurrent use.
type auditFile struct {
	path string
	log  *slog.Logger

	mu   sync.Mutex // guards the fields below
	file *os.File
	info fs.FileInfo // of file, from before the last write
}

// openAuditFile opens or creates the file at path. It stays open for the life of the process,
// since closing it could wait for a write that hangs.
func openAuditFile(path string, log *slog.Logger) (*auditFile, error) {
	f := &auditFile{path: path, log: log}
	if err := f.open(); err != nil {
		return nil, err
	}
	return f, nil
}

// Write opens the path again first if the file was renamed, replaced or deleted. It fails
// if it cannot, since lines in the old file may never be read.
func (f *auditFile) Write(lines []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := os.Stat(f.path)
	if err != nil || !os.SameFile(info, f.info) {
		if err := f.open(); err != nil {
			return 0, err
		}
		return f.file.Write(lines)
	}
	if info.Mode().IsRegular() && info.Size() < f.info.Size() {
		f.log.Warn("the audit file was truncated, which loses the lines written since it was copied: rotate it by renaming", "file", f.path)
	}
	f.info = info
	return f.file.Write(lines)
}

// Reopen opens the path again now, which releases a rotated file that gets no more lines.
func (f *auditFile) Reopen() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open()
}

func (f *auditFile) open() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close() // Nothing was written.
		return err
	}
	if f.file != nil {
		if err := f.file.Close(); err != nil {
			f.log.Error("the old audit file may be incomplete", "error", err)
		}
	}
	f.file, f.info = file, info
	return nil
}
