package simulator

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/testenv"
)

func TestParseScript(t *testing.T) {
	for text, want := range map[string]Script{
		"503x2,429:retry-after=2,200":   {{Status: 503, Times: 2}, {Status: 429, RetryAfter: "2"}, {Status: 200}},
		" 503 X 2 ,\r\n HANG ":          {{Status: 503, Times: 2}, {Fault: Hang}},
		"429x2:retry-after-date=1":      {{Status: 429, Times: 2, RetryAfter: "1", RetryAfterDate: true}},
		"429:retry-after-raw=-1":        {{Status: 429, RetryAfter: "-1"}},
		"200:gzip=1GiB:cap=1.5kb":       {{Status: 200, Payload: Gzip, Size: 1 << 30, Cap: 1500}},
		"resetx3:delay=250ms":           {{Fault: Reset, Times: 3, Delay: 250 * time.Millisecond}},
		"302:to=/s/200:delay=1s":        {{Status: 302, To: "/s/200", Delay: time.Second}},
		"302:to=%2Fs%2F503%2C200":       {{Status: 302, To: "/s/503,200"}},
		"307:to=http://[::1]:80/a%20b":  {{Status: 307, To: "http://[::1]:80/a%20b"}},
		"307:to=http://h:1/:disconnect": {{Status: 307, To: "http://h:1/", Disconnect: true}},
	} {
		NewWithT(t).Expect(ParseScript(text)).To(Equal(want), text)
	}
}

func TestBadScriptPointsAtTheStep(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "the script is empty",
		"200,,200":                   `step 2 (""): expected a status`,
		"200,hung":                   `step 2 ("hung"): expected a status`,
		"100":                        "from 200 to 599",
		"503x0":                      "x takes a count",
		"200,429:retry-after=soon":   `step 2 ("429:retry-after=soon"): retry-after: expected whole seconds`,
		"200:delay=3":                "a time with its unit",
		"200:dealy=3s":               "dealy: not an option",
		"302:to=/s/200:dealy=3s":     "dealy: not an option",
		"200:size=1XB":               "expected a size",
		"200:size=1:size=2":          "given twice",
		"200:endless:drip":           "already endless",
		"205:size=1":                 "a 205 has no body",
		"204:size=1":                 "a 204 has no body",
		"200:to=/s/200":              "need a 3xx",
		"hang:size=1":                "hang sends no answer",
		"302:to=%0d%0aSet-Cookie":    "control character",
		strings.Repeat("200,", 1000): "at most 1000 steps",
	} {
		NewWithT(t).Expect(ParseScript(text)).Error().To(MatchError(ContainSubstring(want)), text)
	}
}

func TestScriptInURLRedirectsOnlyInside(t *testing.T) {
	g := NewWithT(t)
	for _, to := range []string{"http://other.test/", "//other.test", `/\other.test`, "/\t/other.test", "other.test", "https:other.test"} {
		for _, path := range []string{"302:to=" + url.QueryEscape(to), "200,302:to=" + to, url.QueryEscape("302:to=" + to)} {
			g.Expect(scriptInPath(path)).Error().To(HaveOccurred(), path)
		}
	}
	for _, path := range []string{"302:to=%2Fs%2F200", "302:to=/s/200", "302:to=%2Fs%2F200/mine", "302%3Ato%3D%2Fs%2F200"} {
		g.Expect(scriptInPath(path)).To(Equal(Script{{Status: 302, To: "/s/200"}}), path)
	}
}

func TestAtPlaysEachStepItsNumberOfTimes(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		var script Script
		var want []int
		for i, times := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 6).Draw(t, "times") {
			script = append(script, Step{Status: 500 + i, Times: times})
			for range max(times, 1) {
				want = append(want, 500+i)
			}
		}
		for i := range len(want) + 3 {
			if got := script.At(i + 1).Status; got != want[min(i, len(want)-1)] {
				t.Fatalf("%s: attempt %d got %d", script, i+1, got)
			}
		}
	})
}

func FuzzParseScript(f *testing.F) {
	for _, seed := range []string{"503x2,429:retry-after=2,200", "302:to=%2Fs%2F200", "307:to=http://h:1/x:delay=1s", "200:gzip=1GiB:cap=1MB", "drip-headers:every=1s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		inURL, _ := scriptInPath(text)
		for _, step := range inURL {
			if to, err := url.Parse(step.To); err == nil && (to.Host != "" || to.Scheme != "") {
				t.Fatalf("%q redirects to %q", text, step.To)
			}
		}
		script, err := ParseScript(text)
		if err != nil {
			return
		}
		if again, err := ParseScript(script.String()); err != nil || !reflect.DeepEqual(again, script) {
			t.Fatalf("%q is spelt %q, which reads as %#v, %v", text, script, again, err)
		}
	})
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"512", "1.5 MB", "1024TiB", "1e3kib", "NaN"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		if again, err := ParseSize(formatSize(size)); size < 1 || size > 1<<50 || again != size {
			t.Fatalf("%q is %d, and then %d, %v", text, size, again, err)
		}
	})
}
