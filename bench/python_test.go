package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
)

// pythonSet is the smallest set of packages that has what the SDK imports.
const pythonSet = "install"

// viaSDK runs testdata/sdk.py, which keeps its own clock, so that Python's start is not counted.
func viaSDK(b *testing.B, home python.Home, args ...string) (ms, peakMiB float64) {
	_, err := fmt.Sscan(home.Script(b, "bench/testdata/sdk.py", args...).OK().Stdout, &ms, &peakMiB)
	lab.Check(b, err)
	return ms, peakMiB / 1024
}

func sdkContender(b *testing.B, name string, home python.Home, args ...string) tally.Contender {
	return measured(name, func() float64 {
		ms, _ := viaSDK(b, home, args...)
		return ms
	})
}

func BenchmarkPythonRun(b *testing.B) {
	run := compare(b, "Run true from Python", "ms")
	home := python.NewHomeWith(b, pythonSet)
	box := home.NewSandbox(b)
	container := string(box.Container(b, "sandbox"))
	s := run(
		sdkContender(b, "box.run", home, "run", box.ID),
		timed("docker exec", 3, func() { lab.Docker(b, "exec", container, "true") }),
	)
	lab.Check(b, tally.Report(tally.AtMost(`box.run(["true"]) from Python`, 0.25, s[0], s[1])))
}

func BenchmarkPythonStart(b *testing.B) {
	run := compare(b, "Get a sandbox from Python and run true, with the daemon up", "ms")
	home := python.NewHomeWith(b, pythonSet, keepReady)
	newDaemon(b, home.Home)
	s := run(settled(sdkContender(b, "Sandbox()", home, "start")), dockerRun(b, 1))
	lab.Check(b, tally.Report(tally.AtMost("A Sandbox() from Python", 0.8, s[0], s[1])))
}

// BenchmarkPythonFiles calls memory flat if its peak with the large file is close to that with the small one.
func BenchmarkPythonFiles(b *testing.B) {
	const smallMiB, largeMiB, inside = 64, 1024, "/tmp/file"
	run := compare(b, "Copy 1 GiB from Python", "MB/s")
	home := python.NewHomeWith(b, pythonSet)
	box, dir := home.NewSandbox(b), home.Mkdir(b, "files")
	container, source, back := string(box.Container(b, "sandbox")), filepath.Join(dir, "source"), filepath.Join(dir, "back")
	var about struct{ PID int }
	newDaemon(b, home.Home).call(http.MethodGet, "/local/daemon", "", &about)

	var scriptPeak float64
	sdk := func(args ...string) func() float64 {
		return func() float64 {
			ms, peak := viaSDK(b, home, args...)
			scriptPeak = max(scriptPeak, peak)
			return ms
		}
	}
	dockerCopy := func(from, to string) func() float64 {
		return func() float64 {
			ms, _ := timed("", 1, func() { lab.Docker(b, "cp", from, to) }).Run()
			return ms
		}
	}
	upload, download := sdk("upload", box.ID, source, inside), sdk("download", box.ID, inside, back)
	// peaks moves a new file in and out, and returns the most memory that each has used so far.
	peaks := func(mib int) (script, daemon float64) {
		home.RunProgram(b, "dd", "if=/dev/urandom", "of="+source, "bs=1M", fmt.Sprint("count=", mib)).OK()
		upload()
		download()
		home.RunProgram(b, "cmp", source, back).OK()
		kib, err := tally.Memory(about.PID, "VmHWM")
		lab.Check(b, err)
		return scriptPeak, kib / 1024
	}
	scriptSmall, daemonSmall := peaks(smallMiB)
	scriptLarge, daemonLarge := peaks(largeMiB)

	// Each copy makes a new file, and none pays for writing the last one's to disk.
	speed := func(name string, removeTarget func(), transfer func() float64) tally.Contender {
		return measured(name, func() float64 {
			removeTarget()
			home.RunProgram(b, "sync", "--file-system", dir).OK()
			return float64(largeMiB<<20) / 1000 / transfer()
		})
	}
	clearInside, clearBack := func() { lab.Docker(b, "exec", container, "rm", inside) }, func() { lab.Check(b, os.Remove(back)) }
	s := run(
		speed("files.upload", clearInside, upload), speed("docker cp, in", clearInside, dockerCopy(source, container+":"+inside)),
		speed("files.download", clearBack, download), speed("docker cp, out", clearBack, dockerCopy(container+":"+inside, back)),
	)
	fmt.Printf("  peak MiB with 64 MiB, and with 1 GiB: the script %s and %s, the daemon %s and %s\n",
		tally.Round(scriptSmall), tally.Round(scriptLarge), tally.Round(daemonSmall), tally.Round(daemonLarge))
	lab.Check(b, tally.Report(
		tally.AtLeast("1 GiB in, from Python", 0.5, s[0], s[1]),
		tally.AtLeast("1 GiB out, from Python", 0.5, s[2], s[3]),
		tally.Row{Work: "The script's memory for 1 GiB", Value: scriptLarge / scriptSmall, Target: 1.25, Unit: "× 64 MiB"},
		tally.Row{Work: "The daemon's memory for 1 GiB", Value: daemonLarge / daemonSmall, Target: 1.25, Unit: "× 64 MiB"},
	))
}
