package audit

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
)

type sinkFunc func([]byte) (int, error)

func (f sinkFunc) Write(p []byte) (int, error) { return f(p) }

func TestEveryFieldReachesTheLine(t *testing.T) {
	var r Record
	for _, field := range reflect.ValueOf(&r).Elem().Fields() {
		if field.Kind() == reflect.String {
			field.SetString("x")
		} else {
			field.Set(reflect.ValueOf(time.Unix(1, 0)))
		}
	}
	var got map[string]string
	if err := json.Unmarshal(r.appendJSON(nil), &got); err != nil || len(got) != reflect.TypeOf(r).NumField() {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzCallersTextStaysText(f *testing.F) {
	for _, seed := range []string{"Kind/name", "\"}\n{\"caller\":\"admin", "\x1b[2J\u009b\u202e\\", "😀\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := bytes.TrimSuffix((&Record{Object: text}).appendJSON(nil), []byte("\n"))
		var got struct{ Object string }
		if err := json.Unmarshal(line, &got); err != nil || got.Object != string([]rune(text)) {
			t.Errorf("%s reads back as %q, %v", line, got.Object, err)
		}
		if bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q is not printable ASCII", line)
		}
	})
}

func TestConcurrentLinesShareAWriteAndEachWaitsForIt(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		var mu sync.Mutex
		var written bytes.Buffer
		writes := 0
		log := New(sinkFunc(func(p []byte) (int, error) {
			time.Sleep(time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			writes++
			return written.Write(p)
		}))
		defer log.Close()

		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				id := strings.Repeat("x", i+1)
				err := log.Write(&Record{RequestID: id})
				mu.Lock()
				defer mu.Unlock()
				if err != nil || !strings.Contains(written.String(), `"`+id+`"`) {
					t.Errorf("Write returned %v before its line was written", err)
				}
			})
		}
		wg.Wait()
		if writes > 2 {
			t.Errorf("100 lines took %d writes", writes)
		}
	})
}

func TestAHungSinkFailsLinesInTimeAndThenRecovers(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		release := make(chan struct{})
		log := New(sinkFunc(func(p []byte) (int, error) { <-release; return len(p), nil }))
		defer log.Close()
		for range 3 {
			start := time.Now()
			if err := log.Write(&Record{}); err == nil || time.Since(start) > Deadline {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		}
		close(release)
		if err := log.Write(&Record{}); err != nil {
			t.Error(err)
		}
	})
}

func TestHalfALineOnAFullDiskDoesNotSpoilTheNext(t *testing.T) {
	var disk bytes.Buffer
	free := 10
	log := New(sinkFunc(func(p []byte) (int, error) {
		if n, _ := disk.Write(p[:min(free, len(p))]); n < len(p) {
			free = 1000
			return n, syscall.ENOSPC
		}
		return len(p), nil
	}))
	defer log.Close()
	if first, second := log.Write(&Record{}), log.Write(&Record{}); first == nil || second != nil {
		t.Fatalf("got %v, then %v", first, second)
	}
	if lines := strings.Split(disk.String(), "\n"); len(lines) != 3 || !json.Valid([]byte(lines[1])) {
		t.Errorf("the disk has %q", lines)
	}
}

func BenchmarkLine(b *testing.B) {
	const guid = "70000000-0000-0000-0000-000000000000"
	r := Record{
		Time: time.Now(), RequestID: "abcdefghij-1x2y", RPC: "GetToken", Caller: "spiffe://cluster.local/ns/platform/sa/controller", Peer: "10.0.0.1:40000",
		Namespace: "team-a", Source: "Secret/team-a/aso-credential", SourceVersion: "12345", SubscriptionID: guid, TenantID: guid, ClientID: guid,
		Scope: "https://management.core.windows.net//.default", Fingerprint: "0123456789abcdef", ExpiresAt: time.Now(), Cache: "hit",
	}
	log := New(io.Discard)
	defer log.Close()
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := log.Write(&r); err != nil {
				b.Error(err)
			}
		}
	})
}
