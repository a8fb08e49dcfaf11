package job

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"
)

// Whatever is written, taken, held and retired, a reader gets the right bytes in the order of
// their arrival, nothing held is lost, and the budget is charged for just what is kept.
func TestLogsWithinABudget(t *testing.T) {
	const floor, logs = 20, 4
	random := rand.New(rand.NewPCG(3, 4))
	type arrival struct {
		stream Stream
		value  byte
	}
	for range 200 {
		b := &Budget{Size: 150, Floor: floor}
		var earlier []*Log
		for range logs {
			l := LogOptions{Limit: 1 + random.Int64N(100), Reread: random.IntN(2) == 0, Binary: true, Budget: b}.New()
			held := random.IntN(2) == 0
			l.Hold(held, random.Int64N(50))
			var written []arrival
			for range 40 {
				stream, p := Stream(random.IntN(2)), bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(floor))
				if _, end := l.Position(); held && l.fullLocked(stream, int64(len(p))) || random.IntN(9) == 0 {
					l.Take(end)
				}
				l.add(stream, p)
				for _, value := range p {
					written = append(written, arrival{stream, value})
				}
			}
			taken, _ := l.Position()
			start := Offsets{l.tapes[Stdout].start, l.tapes[Stderr].start}
			var want, got []byte
			var seen Offsets
			for _, a := range written {
				if seen[a.stream]++; seen[a.stream] > start[a.stream] {
					want = append(want, byte(a.stream), a.value)
				}
			}
			for _, c := range l.Read(Offsets{}) {
				for _, value := range c.Data {
					got = append(got, byte(c.Stream), value)
				}
			}
			if !bytes.Equal(got, want) || held && (start[Stdout] > taken[Stdout] || start[Stderr] > taken[Stderr]) {
				t.Fatalf("held: %v, taken to %v, kept from %v: got %v, want %v", held, taken, start, got, want)
			}
			l.Hold(false, 0)
			if b.End(l, true); b.used.Load() > b.Size {
				t.Fatalf("retired logs take %d bytes", b.used.Load())
			}
			earlier = append(earlier, l)
		}
		for _, l := range earlier {
			b.Forget(l)
		}
		if b.used.Load() != 0 || len(b.ended) != 0 {
			t.Fatalf("%d bytes and %d logs are left", b.used.Load(), len(b.ended))
		}
	}
}

func TestRunningLogsKeepOnlyTheFloorOfAFullBudget(t *testing.T) {
	b := &Budget{Size: 100, Floor: 10}
	for _, want := range []int{100, 10, 10} {
		l := LogOptions{Limit: 1000, Budget: b}.New()
		l.add(Stdout, make([]byte, 500))
		if got := len(l.Since(Offsets{}).Text[Stdout]); got != want {
			t.Errorf("kept %d bytes, want %d", got, want)
		}
	}
}

func TestTurnsAreBounded(t *testing.T) {
	l := NewLog(1 << 20)
	for i := range maxTurns + 10 {
		l.add(Stream(i%2), []byte("x"))
	}
	if e := l.Since(Offsets{}); len(l.turns) > maxTurns || len(e.Text[Stdout]+e.Text[Stderr]) != maxTurns+10 {
		t.Errorf("kept %d turns and %d bytes", len(l.turns), len(e.Text[Stdout]+e.Text[Stderr]))
	}
}

func TestFeedsWaitForTheReaderAndRepeatNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := make([]byte, 4*feedAhead)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		in, results := newInputQueue(), make(chan error)
		abandoned, abandon := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{abandoned, t.Context(), t.Context()} {
			go func() {
				_, err := in.Feed(ctx, bytes.NewReader(data), new(int64))
				results <- err
			}()
		}
		if synctest.Wait(); in.data.Len() >= feedAhead+blockSize {
			t.Errorf("%d bytes wait", in.data.Len())
		}
		if abandon(); !errors.Is(<-results, context.Canceled) {
			t.Error("a feed outlived its request")
		}
		go func() {
			defer in.End()
			if err := errors.Join(<-results, <-results); err != nil {
				t.Error(err)
			}
		}()
		if got, _ := io.ReadAll(in); !bytes.Equal(got, data) {
			t.Errorf("got %d of %d bytes, or the wrong ones", len(got), len(data))
		}
	})
}
