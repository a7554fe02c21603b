package host

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestFetchOnceSharesOneWholeDownload(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "example")
	cut := errors.New("connection lost")
	err := FetchOnce(t.Context(), dir, func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), cut)
	})
	if !errors.Is(err, cut) {
		t.Fatalf("a failed download gave %v", err)
	}

	var downloads atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			err := FetchOnce(t.Context(), dir, func(dir string) error {
				downloads.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o600)
			})
			if files, _ := os.ReadDir(dir); err != nil || len(files) != 1 || files[0].Name() != "whole" {
				t.Errorf("got files %v and error %v, want the whole download", files, err)
			}
		})
	}
	callers.Wait()
	if n := downloads.Load(); n != 1 {
		t.Errorf("downloaded %d times", n)
	}
}
