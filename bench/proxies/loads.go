//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"sallyport/bench/tally"
)

const (
	atOnce = 16
	span   = time.Second // of one run of a rate
)

func dialPatiently(addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp", addr)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(time.Minute))
	}
	return conn, err
}

func exchange(conn net.Conn, send, reply []byte) (int, error) {
	if _, err := conn.Write(send); err != nil {
		return 0, err
	}
	return conn.Read(reply)
}

// open returns a tunnel whose hello the origin has answered.
func (w way) open() (net.Conn, error) {
	conn, err := dialPatiently(cmp.Or(w.addr, originAddr+":443"))
	if err != nil {
		return nil, err
	}
	var reply [256]byte
	if w.addr != "" && !w.bySNI {
		n, err := exchange(conn, []byte("CONNECT "+originName+":443 HTTP/1.1\r\nHost: "+originName+":443\r\n\r\n"), reply[:])
		if !bytes.HasPrefix(reply[:n], []byte("HTTP/1.1 200")) || !bytes.HasSuffix(reply[:n], []byte("\r\n\r\n")) {
			return nil, errors.Join(fmt.Errorf("CONNECT got %q", reply[:n]), err, conn.Close())
		}
	}
	if n, err := exchange(conn, hello, reply[:]); n != 1 {
		return nil, errors.Join(fmt.Errorf("the hello got %q", reply[:n]), err, conn.Close())
	}
	return conn, nil
}

func bulk(w way) (float64, error) {
	conn, err := w.open()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	began, buf := time.Now(), make([]byte, 1<<20)
	total, err := exchange(conn, []byte{wantBulk}, buf)
	for n := 0; err == nil && total < bulkSize; total += n {
		n, err = conn.Read(buf)
	}
	return bulkSize / 1e9 / time.Since(began).Seconds(), err
}

// rate runs each worker's step over and over, and returns the steps a second.
func rate(worker func(more func() bool) error) (float64, error) {
	var steps atomic.Int64
	var workers errgroup.Group
	began := time.Now()
	for range atOnce {
		workers.Go(func() error {
			return worker(func() bool { return time.Since(began) < span && steps.Add(1) > 0 })
		})
	}
	err := workers.Wait()
	return float64(steps.Load()) / time.Since(began).Seconds(), err
}

func newTunnels(w way) (float64, error) {
	return rate(func(more func() bool) error {
		for more() {
			conn, err := w.open()
			if err != nil {
				return err
			}
			_ = conn.Close()
		}
		return nil
	})
}

func plainHTTP(w way) (float64, error) {
	request := []byte("GET / HTTP/1.1\r\nHost: " + originName + "\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n")
	if w.addr != "" {
		request = bytes.Replace(request, []byte("/"), []byte("http://"+originName+"/"), 1)
	}
	return rate(func(more func() bool) error {
		conn, err := dialPatiently(cmp.Or(w.addr, originAddr+":80"))
		if err != nil {
			return err
		}
		defer conn.Close()
		for in := bufio.NewReader(conn); more(); {
			_, _ = conn.Write(request) // the read would fail too
			reply, err := http.ReadResponse(in, nil)
			if err != nil {
				return err
			}
			if n, _ := io.Copy(io.Discard, reply.Body); reply.StatusCode != http.StatusOK || n != int64(len(page)) {
				return fmt.Errorf("got %s with %d bytes", reply.Status, n)
			}
		}
		return nil
	})
}

func dnsAnswers(w way) (float64, error) {
	server := resolver
	if w.addr != "" {
		server = transparentDNS
	}
	question, err := new(dns.Msg).SetQuestion(originName+".", dns.TypeA).Pack()
	if err != nil {
		return 0, err
	}
	return rate(func(more func() bool) error {
		conn, err := net.Dial("udp", server)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		for reply := make([]byte, 512); more(); {
			const answerCount = 7 // its low byte, in the header
			if _, err := exchange(conn, question, reply); err != nil || reply[answerCount] != 1 {
				return errors.Join(errors.New("no answer"), err)
			}
		}
		return nil
	})
}

// idleCost returns what one more open tunnel costs the proxy.
func idleCost(w way) (kib, descriptors float64, err error) {
	usage := func(wait time.Duration) (float64, float64) {
		time.Sleep(wait)
		resident, residentErr := tally.Resident(w.process.Process.Pid)
		open, openErr := tally.Descriptors(w.process.Process.Pid)
		err = errors.Join(err, residentErr, openErr)
		return resident, open
	}
	kibBefore, descriptorsBefore := usage(time.Second)
	for range idleTunnels {
		conn, err := w.open()
		if err != nil {
			return 0, 0, err
		}
		defer conn.Close()
	}
	kib, descriptors = usage(5 * time.Second) // until they are idle
	return (kib - kibBefore) / idleTunnels, math.Round(100*(descriptors-descriptorsBefore)/idleTunnels) / 100, err
}
