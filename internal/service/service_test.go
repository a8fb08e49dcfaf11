package service

import (
	"slices"
	"testing"
	"time"
)

func TestPausesGrowUntilARunLasts(t *testing.T) {
	var pause time.Duration
	var got []int
	for _, ran := range []time.Duration{0, 0, time.Second, 0, 0, 0, 0, 0, time.Hour, 0} {
		pause = nextPause(pause, ran)
		got = append(got, int(pause.Seconds()))
	}
	if want := []int{1, 2, 4, 8, 16, 32, 60, 60, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("the pauses are %v, want %v", got, want)
	}
}
