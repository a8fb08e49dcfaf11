//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// way leads to the origin: directly, through a forward proxy, or through one that reads the SNI.
type way struct {
	name    string
	addr    string // empty for no proxy
	bySNI   bool
	process *exec.Cmd
}

func (w way) named(name string) way {
	w.name = name
	return w
}

func (w way) stop() {
	_ = syscall.Kill(-w.process.Process.Pid, syscall.SIGKILL)
	_ = w.process.Wait()
}

// field is the proxies that compete.
type field struct {
	ours, manyRules, transparent, squid, haproxy way

	dir     string
	started []way
}

func startField(egressProxy string) (f *field, err error) {
	f = new(field)
	if f.dir, err = os.MkdirTemp("", "sallyport-bench"); err != nil {
		return f, err
	}
	if err := os.Chmod(f.dir, 0o777); err != nil { // Squid gives up root
		return f, err
	}
	var errs [5]error
	f.ours, errs[0] = f.startOurs(egressProxy, 10)
	f.manyRules, errs[1] = f.startOurs(egressProxy, 100_000)
	f.transparent, errs[2] = f.start(way{name: "Sallyport", addr: transparentAddr, bySNI: true}, "", os.Args[0], transparentCommand)
	f.squid, errs[3] = f.start(way{name: "Squid", addr: "127.0.0.1:3128"}, squidConfig, "squid", "-N", "-n", "sallyportbench", "-f", "CONFIG")
	f.haproxy, errs[4] = f.start(way{name: "HAProxy", addr: "127.0.0.1:8443", bySNI: true}, haproxyConfig, "haproxy", "-db", "-f", "CONFIG")
	return f, errors.Join(errs[:]...)
}

func (f *field) stop() {
	for _, w := range f.started {
		if w.process.ProcessState == nil {
			w.stop()
		}
	}
	_ = os.RemoveAll(f.dir)
}

func (f *field) startOurs(program string, rules int) (way, error) {
	var config strings.Builder
	fmt.Fprintf(&config, "sandbox:\n  network:\n    dns_servers: [%q]\n    allow_private: [%s/32]\n    allow_domains:\n", resolver, originAddr)
	for i := 1; i < rules; i++ {
		fmt.Fprintf(&config, "      - host%d.bench.test\n", i)
	}
	fmt.Fprintf(&config, "      - %s\n", originName)
	addr := fmt.Sprintf("127.0.0.1:%d", 4000+len(f.started))
	return f.start(way{name: "Sallyport", addr: addr}, config.String(), program, "serve", "--listen", addr, "-c", "CONFIG")
}

// start writes config to the file that the argument CONFIG stands for. Logs go to files.
func (f *field) start(w way, config, program string, args ...string) (way, error) {
	base := filepath.Join(f.dir, fmt.Sprint(len(f.started)))
	if last := len(args) - 1; args[last] == "CONFIG" {
		args[last] = base + ".conf"
	}
	log, err := os.Create(base + ".log")
	if err = errors.Join(err, os.WriteFile(base+".conf", []byte(strings.ReplaceAll(config, "DIR", f.dir)), 0o644)); err != nil {
		return w, err
	}
	defer log.Close()
	w.process = exec.Command(program, args...)
	w.process.Stdout, w.process.Stderr, w.process.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := w.process.Start(); err != nil {
		return w, fmt.Errorf("%w; install Debian's squid and haproxy", err)
	}
	f.started = append(f.started, w)
	for range 600 {
		if conn, err := net.Dial("tcp", w.addr); err == nil {
			return w, conn.Close()
		}
		time.Sleep(50 * time.Millisecond)
	}
	said, _ := os.ReadFile(log.Name())
	return w, fmt.Errorf("%s did not come up: %.2000s", w.name, said)
}

const squidConfig = `
http_port 127.0.0.1:3128
acl allowed dstdomain -n ` + originName + `
acl ports port 80 443
http_access allow allowed ports
http_access deny all
dns_nameservers 127.0.0.1
cache deny all
cache_mem 0
access_log stdio:DIR/squid-access.log
cache_log DIR/squid.log
pid_filename none
pinger_enable off
visible_hostname bench
max_filedescriptors 16384
`

const haproxyConfig = `
global
  log stdout format raw local0
  maxconn 2000
  tune.pipesize 1048576
defaults
  mode tcp
  log global
  option tcplog
  option splice-response
  timeout connect 10s
  timeout client 1m
  timeout server 1m
frontend sni
  bind 127.0.0.1:8443
  tcp-request inspect-delay 5s
  tcp-request content accept if { req.ssl_sni -i ` + originName + ` }
  tcp-request content reject if { req.ssl_hello_type 1 }
  default_backend origin
backend origin
  server origin ` + originAddr + `:443
`
