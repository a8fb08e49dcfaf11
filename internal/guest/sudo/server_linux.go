package sudo

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/guest/proc"
)

const (
	maxClients     = 256     // at once; the next waits
	maxSent        = 8 << 20 // more than exec takes in arguments and environment
	requestTimeout = time.Minute
	acceptPause    = 100 * time.Millisecond
)

// AttrFor returns the attributes of a command of user's.
type AttrFor func(user string) (proc.Attr, error)

// Listen runs commands for every process that connects to address, until the result is closed.
func Listen(address string, attrFor AttrFor) (io.Closer, error) {
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return nil, err
	}
	go func() {
		for slots := make(chan struct{}, maxClients); ; {
			conn, err := l.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // such as too many open files
				time.Sleep(acceptPause)
				continue
			}
			slots <- struct{}{}
			go func() {
				defer func() { <-slots }()
				defer conn.Close()
				_ = json.NewEncoder(conn).Encode(serve(conn, attrFor)) // the client may have gone
			}()
		}
	}()
	return l, nil
}

func serve(conn *net.UnixConn, attrFor AttrFor) reply {
	messages := json.NewDecoder(io.LimitReader(conn, maxSent))
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout)) // it fails only once conn is closed
	process, r, err := start(conn, messages, attrFor)
	if err != nil {
		return reply{Code: 1, Error: err.Error()}
	} else if r.Background {
		return reply{}
	}
	_ = conn.SetReadDeadline(time.Time{})
	go func() {
		for sig := syscall.Signal(0); messages.Decode(&sig) == nil; {
			process.Signal(sig, sig != unix.SIGUSR1 && sig != unix.SIGUSR2) // the others usually come to a whole job
		}
		process.Signal(unix.SIGKILL, true) // whoever killed the client meant the command
	}()
	return reply{Code: process.Wait()}
}

func start(conn *net.UnixConn, messages *json.Decoder, attrFor AttrFor) (_ *proc.Process, r request, err error) {
	files, err := receiveFiles(conn)
	defer func() {
		for _, f := range files {
			_ = f.Close() // they are copies
		}
	}()
	if err != nil {
		return nil, r, err
	} else if len(files) != 3 || messages.Decode(&r) != nil {
		return nil, r, errors.New("the request is malformed")
	}
	attr, err := attrFor(r.User)
	if err != nil {
		return nil, r, err
	}
	args := r.apply(&attr)
	process, err := proc.Start(attr, proc.Spec{Args: args, Stdio: proc.Borrowed([3]*os.File(files), r.Terminal)})
	return process, r, err
}

// receiveFiles returns every file that came, also with an error.
func receiveFiles(conn *net.UnixConn) (files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(3*4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m) // any other kind holds no file
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "sudo"))
		}
	}
	return files, err
}
