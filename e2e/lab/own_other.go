//go:build !linux

package lab

import "fmt"

func runOwn(Platform, func(*Lab) int) (int, error) {
	return 0, fmt.Errorf("%w: it needs Linux", ErrUnavailable)
}
