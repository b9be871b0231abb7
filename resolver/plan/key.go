package plan

import (
	"crypto/sha256"
	"encoding/binary"
)

// Key identifies a token in the cache.
type Key [sha256.Size]byte

// keySpace keeps the input of a usual key on the stack.
const keySpace = 512

// keyInput is the bytes that are hashed into a Key. Every part has a length prefix, so
// two different credentials never give the same bytes.
type keyInput []byte

func (in keyInput) sum() Key { return sha256.Sum256(in) }

func (in keyInput) number(n int64) keyInput { return binary.AppendVarint(in, n) }

func (in keyInput) text(s string) keyInput { return append(in.number(int64(len(s))), s...) }

func (in keyInput) digest(d [sha256.Size]byte) keyInput { return append(in, d[:]...) }

func (in keyInput) flag(b bool) keyInput {
	if b {
		return append(in, 1)
	}
	return append(in, 0)
}

func (in keyInput) texts(list []string) keyInput {
	in = in.number(int64(len(list)))
	for _, s := range list {
		in = in.text(s)
	}
	return in
}

func (in keyInput) common(c *Common) keyInput {
	return in.text(c.Source).number(int64(c.SourceLife)).number(int64(c.Life)).number(int64(c.NamespaceLife)).number(int64(c.Method)).federation(c.Federation)
}

func (in keyInput) federation(f *Federation) keyInput {
	in = in.flag(f != nil)
	if f == nil {
		return in
	}
	return in.text(f.Namespace).text(f.ServiceAccount).texts(f.Audiences).number(int64(f.Lifetime))
}
