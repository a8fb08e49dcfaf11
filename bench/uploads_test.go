package bench

import (
	"testing"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
)

// BenchmarkUploadLimits has a limit that no run reaches, and of which each renews a lease.
func BenchmarkUploadLimits(b *testing.B) {
	for _, job := range []struct{ work, script string }{
		{"TLS upload under an upload limit", "truncate -s 500M /tmp/f && curl -sSf --http1.1 -o /dev/null -w '%%{speed_upload}' -T /tmp/f https://%s/digest"},
		{"TLS download under an upload limit", "curl -sSf --http1.1 -o /dev/null -w '%%{speed_download}' https://%s/bytes/500000000"},
	} {
		b.Run(job.work, func(b *testing.B) {
			run := compare(b, job.work, "MB/s")
			host, home := lab.NewHost(b, "bulk"), lab.NewHome(b)
			under := func(limit string) tally.Contender {
				box := home.NewSandbox(b, "--allow", host.Name, "--upload-limit", limit)
				return measured("a limit of "+limit, func() float64 { return number(b, box.Sh(b, job.script, host)) / 1e6 })
			}
			s := run(under("20g"), under("none"))
			lab.Check(b, tally.Report(tally.AtLeast(job.work, 0.9, s[0], s[1])))
		})
	}
}
