package spool

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"testing"
	"time"
)

func roundTrip(ctx context.Context, dial DialFunc, data []byte) (io.Reader, error) {
	s := New(ctx, dial)
	if _, err := io.Copy(s, io.LimitReader(bytes.NewReader(data), int64(len(data)))); err != nil {
		return nil, err
	}
	r, size, err := s.Seal()
	if err == nil && (size != int64(len(data)) || s.kept.Len() > inMemory) {
		err = errors.New("the size is wrong, or too much is in memory")
	}
	return r, err
}

func TestSpoolReturnsWhatItWasGivenWithinItsLimit(t *testing.T) {
	data := make([]byte, 3*inMemory+7)
	_, _ = rand.Read(data)
	keeper := &Keeper{Dir: t.TempDir(), Limit: 4 * inMemory}
	dial := keeper.Before(nil)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	held, err := roundTrip(ctx, dial, data)
	if err != nil {
		t.Fatal(err)
	}
	if names, _ := os.ReadDir(keeper.Dir); len(names) > 0 {
		t.Errorf("a crash would leave %v", names)
	}
	if _, err := roundTrip(ctx, dial, data); !errors.Is(err, ErrLost) {
		t.Errorf("past the limit, got %v", err)
	}
	if got, err := io.ReadAll(held); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
	if _, err := roundTrip(ctx, dial, data); err != nil {
		t.Fatal(err)
	}
	for cancel(); keeper.used.Load() > 0; { // one that is never read gives its room back too
		time.Sleep(time.Millisecond)
	}
}

func TestOnlyALargeSpoolNeedsTheLauncher(t *testing.T) {
	if _, err := roundTrip(t.Context(), nil, make([]byte, inMemory)); err != nil {
		t.Error(err)
	}
	for _, dial := range []DialFunc{nil, (&Keeper{Dir: "/nowhere", Limit: MaxKept}).Before(nil)} {
		if _, err := roundTrip(t.Context(), dial, make([]byte, inMemory+1)); !errors.Is(err, ErrLost) {
			t.Errorf("got %v", err)
		}
	}
}

func TestSpoolLeavesRoomOnTheDisk(t *testing.T) {
	keeper := &Keeper{Dir: t.TempDir(), Limit: MaxKept, spare: 1 << 62}
	if _, err := roundTrip(t.Context(), keeper.Before(nil), make([]byte, inMemory+1)); !errors.Is(err, ErrLost) {
		t.Errorf("got %v", err)
	}
}
