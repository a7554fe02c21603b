package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// ErrLocked is TryLock's answer when someone else holds the lock.
var ErrLocked = errors.New("in use by another process")

// CacheDir returns the user's folder for what Onceward downloads.
func CacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "onceward"), err
}

// FetchOnce makes sure that dir exists, having fetch fill it if it does not.
// Processes that arrive together share one download, and one that is cut
// short is never mistaken for a whole one.
func FetchOnce(ctx context.Context, dir string, fetch func(dir string) error) error {
	parent := filepath.Dir(dir)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	lock, err := TryLock(parent)
	for errors.Is(err, ErrLocked) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for another download into %s: %w", parent, context.Cause(ctx))
		case <-time.After(100 * time.Millisecond):
			lock, err = TryLock(parent)
		}
	}
	if err != nil {
		return err
	}
	defer lock.Close()

	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	fmt.Fprintf(os.Stderr, "onceward: downloading %s into %s (only this once)\n", filepath.Base(dir), parent)
	partial := dir + ".partial"
	defer os.RemoveAll(partial)
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return err
	}
	if err := fetch(partial); err != nil {
		return fmt.Errorf("downloading %s: %w", filepath.Base(dir), err)
	}
	return os.Rename(partial, dir)
}
