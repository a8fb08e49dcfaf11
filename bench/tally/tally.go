// Package tally runs contenders in turn, so that a change in the machine's speed hits
// them all alike, and reports medians, spread and ratios.
package tally

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
)

// Contender is one way to do a piece of work. Run returns one measurement.
type Contender struct {
	Name string
	Run  func() (float64, error)
}

// Sample is a contender's measurements.
type Sample struct {
	Name   string
	Values []float64 // sorted
}

// Median returns the middle value.
func (s Sample) Median() float64 {
	n := len(s.Values)
	return (s.Values[(n-1)/2] + s.Values[n/2]) / 2
}

func (s Sample) String() string {
	return fmt.Sprintf("%s (%s–%s)", Round(s.Median()), Round(s.Values[0]), Round(s.Values[len(s.Values)-1]))
}

// Round writes three significant digits, and never an exponent.
func Round(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Wanted reports whether ONLY selects the work.
func Wanted(work string) bool {
	matched, _ := regexp.MatchString("(?i)"+os.Getenv("ONLY"), work)
	return matched
}

// Compare runs each contender once to warm up and then ROUNDS times, starting each
// round with the next one. It prints the samples.
func Compare(work, unit string, contenders ...Contender) ([]Sample, error) {
	rounds, _ := strconv.Atoi(os.Getenv("ROUNDS"))
	rounds = cmp.Or(min(max(rounds, 0), 100), 7)
	samples := make([]Sample, len(contenders))
	for round := range rounds + 1 {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			value, err := contenders[i].Run()
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", work, contenders[i].Name, err)
			} else if round > 0 {
				samples[i] = Sample{contenders[i].Name, append(samples[i].Values, value)}
			}
		}
	}
	fmt.Printf("\n%s, in %s: median (range) of %d\n", work, unit, rounds)
	for _, s := range samples {
		slices.Sort(s.Values)
		fmt.Printf("  %-28s %s\n", s.Name, s)
	}
	return samples, nil
}

// Row is a figure held to a target.
type Row struct {
	Work          string
	Value, Target float64
	Unit          string // follows a number, as in "× Squid"
	AtLeast       bool
}

// Headroom is above 1 if the target is met.
func (r Row) Headroom() float64 {
	if r.AtLeast {
		return r.Value / r.Target
	}
	return r.Target / math.Max(r.Value, math.SmallestNonzeroFloat64)
}

// AtLeast is the row for a ratio that should be high.
func AtLeast(work string, target float64, ours, other Sample) Row {
	return Row{work, ours.Median() / other.Median(), target, "× " + other.Name, true}
}

// AtMost is the row for a ratio that should be low.
func AtMost(work string, target float64, ours, other Sample) Row {
	return Row{work, ours.Median() / other.Median(), target, "× " + other.Name, false}
}

// Report prints rows, and adds them to the file that BENCH_ROWS names.
func Report(rows ...Row) error {
	out, err := os.OpenFile(cmp.Or(os.Getenv("BENCH_ROWS"), os.DevNull), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, r := range rows {
		bound, verdict := "at most", "met"
		if r.AtLeast {
			bound = "at least"
		}
		if r.Headroom() < 1 {
			verdict = "MISSED"
		}
		fmt.Printf("  => %s: %s%s; the target is %s %s: %s\n", r.Work, Round(r.Value), r.Unit, bound, Round(r.Target), verdict)
		err = errors.Join(err, json.NewEncoder(out).Encode(r))
	}
	return errors.Join(err, out.Close())
}
