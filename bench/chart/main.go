// Chart draws the benchmark's rows, from stdin, as an SVG of how each stands to its target.
package main

import (
	"encoding/json"
	"fmt"
	"html"
	"math"
	"os"

	"sallyport/bench/tally"
)

const (
	width, rowHeight, top = 900, 24, 44
	middle, doubling      = 560, 55 // where the target is, and how far twice as good lies from it
)

func main() {
	var rows []tally.Row
	for in := json.NewDecoder(os.Stdin); in.More(); {
		var r tally.Row
		if err := in.Decode(&r); err != nil {
			fmt.Fprintln(os.Stderr, "chart:", err)
			os.Exit(1)
		}
		rows = append(rows, r)
	}
	height := top + rowHeight*len(rows) + 10
	fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">`+"\n", width, height)
	fmt.Println(`<rect width="100%" height="100%" fill="#fff"/>`)
	for i, label := range []string{"half as good", "target", "2× better", "4×"} {
		x := middle + (i-1)*doubling
		fmt.Printf(`<path d="M%d %dV%d" stroke="#ccc"/><text x="%[1]d" y="%[4]d" text-anchor="middle" font-size="11" fill="#555">%[5]s</text>`+"\n", x, top-10, height-6, top-16, label)
	}
	for i, r := range rows {
		y, length, colour := top+i*rowHeight, doubling*min(max(math.Log2(r.Headroom()), -2), 2), "#2a7f62"
		if length < 0 {
			colour = "#c2502e"
		}
		fmt.Printf(`<text x="10" y="%d">%s</text><rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/><text x="%d" y="%[1]d">%[8]s</text>`+"\n",
			y+12, html.EscapeString(r.Work), middle+min(length, 0), y, max(math.Abs(length), 2), colour, middle+2*doubling+14, html.EscapeString(tally.Round(r.Value)+r.Unit))
	}
	fmt.Println("</svg>")
}
