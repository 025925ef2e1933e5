// Package browsertest drives pages in headless Chromium.
//
//	page := browsertest.Open(t, server.URL)
//	page.Click("#redrive")
//	page.WaitText("#state", "delivered")
//	page.Review("delivery")
//
// A test fails if its page logs an error, throws, or breaks its content security policy.
// Selectors are CSS. The browser resolves no name and can reach only loopback.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/webhook-conform/conform/internal/testenv"
)

// patience bounds each step. It only matters when a test is failing, so it allows for a very busy machine.
const patience = time.Minute

// Page is a browser with one tab.
type Page struct {
	t      testing.TB
	ctx    context.Context
	synced chan struct{}

	mu       sync.Mutex
	problems []string
}

// Open starts a browser, which ends with the test, and loads url. Starting is slow: share a Page among steps.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(testenv.Program(t, "chromium")),
		chromedp.NoSandbox, // the sandbox cannot start as root, which is how containers run tests
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.WSURLReadTimeout(patience),
	)
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopAllocator)
	ctx, stop := chromedp.NewContext(ctx)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	p := &Page{t: t, ctx: ctx, synced: make(chan struct{}, 1)}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			p.record(message)
		}
	}()
	t.Cleanup(func() {
		for _, problem := range p.Problems() {
			t.Errorf("the page reported: %s", problem)
		}
	})
	p.emulate(light)
	p.Go(url)
	return p
}

const syncMessage = "browsertest: sync"

func (p *Page) record(m chromedp.ConsoleMessage) {
	switch {
	case m.Text == syncMessage:
		p.synced <- struct{}{}
	case m.IsException() || m.Type == "error":
		p.mu.Lock()
		defer p.mu.Unlock()
		p.problems = append(p.problems, m.Text+" ("+m.URL+")")
	}
}

// Problems returns and forgets the errors so far, for a test that causes one on purpose. An answer of 4xx is one.
func (p *Page) Problems() []string {
	p.t.Helper()
	// Messages keep their order, so once this one is back, all earlier ones are in.
	Eval[bool](p, fmt.Sprintf("console.debug(%q), true", syncMessage))
	select {
	case <-p.synced:
	case <-time.After(patience):
		p.t.Fatal("the browser's console has stopped")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	problems := p.problems
	p.problems = nil
	return problems
}

// Context returns the tab's context, for what the methods here do not cover.
func (p *Page) Context() context.Context { return p.ctx }

// Run runs an action and returns its value.
func Run[T any](p *Page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatalf("browser: %v", err)
	}
	return value
}

// Eval returns the value of a JavaScript expression, awaited if it is a promise.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	return Run(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Do runs steps in order.
func (p *Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	Run(p, chromedp.Steps(steps...))
}

// Go loads a URL.
func (p *Page) Go(url string) { p.t.Helper(); p.Do(chromedp.Navigate(url)) }

// Click clicks an element once it is visible.
func (p *Page) Click(selector string) { p.t.Helper(); p.Do(chromedp.Click(chromedp.CSS(selector))) }

// Type types into an element.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	p.Do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// Press sends keys, such as "\t" and "\r", to whatever has the focus.
func (p *Page) Press(keys string) { p.t.Helper(); p.Do(chromedp.KeyEvent(keys)) }

// Text returns the text in the first element that matches, once there is one.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	return Run(p, chromedp.TextContent(chromedp.CSS(selector)))
}

// Count returns how many elements match now.
func (p *Page) Count(selector string) int {
	p.t.Helper()
	return Eval[int](p, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

// Wait waits, across page loads too, until a JavaScript expression is true.
func (p *Page) Wait(expression string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	for {
		ok, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("document.readyState == 'complete' && !!("+expression+")"))
		if ok {
			return
		}
		if ctx.Err() != nil {
			p.t.Fatalf("never true: %s (%v); the page says:\n%.2000s", expression, err, Eval[string](p, "document.body.innerText"))
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// WaitText waits until some element that matches holds the text.
func (p *Page) WaitText(selector, text string) {
	p.t.Helper()
	p.Wait(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))", selector, text))
}

// view is a window's size and colour scheme.
type view string

// The views in which every page must work.
const (
	light  view = "light"
	dark   view = "dark"
	narrow view = "narrow"
)

// emulate changes the view.
func (p *Page) emulate(as view) {
	p.t.Helper()
	width, scheme := int64(1200), string(as)
	if as == narrow {
		width, scheme = 375, string(light)
	}
	p.Do(chromedp.EmulateViewport(width, 800), chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		return err
	}))
}

// Review fails the test if the page scrolls sideways in any view, or has a control with no name for a screen reader.
// If CONFORM_SCREENSHOTS names a folder, it saves each view there as name-view.png.
func (p *Page) Review(name string) {
	p.t.Helper()
	const unnamed = `[...document.querySelectorAll("a[href], button, input:not([type=hidden]), select, textarea")]
		.filter(e => !(e.labels?.length || e.ariaLabel || e.title || e.hasAttribute("aria-labelledby") ||
			e.matches("a, button") && e.textContent.trim())).map(e => e.outerHTML)`
	if controls := Eval[[]string](p, unnamed); len(controls) > 0 {
		p.t.Errorf("%s: controls with no name: %s", name, strings.Join(controls, " "))
	}
	for _, as := range []view{narrow, dark, light} {
		p.emulate(as)
		if over := Eval[int](p, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 {
			p.t.Errorf("%s: %d px too wide for the %s view", name, over, as)
		}
		if dir := os.Getenv("CONFORM_SCREENSHOTS"); dir != "" {
			png := Run(p, chromedp.FullScreenshot(100))
			if err := os.WriteFile(filepath.Join(dir, name+"-"+string(as)+".png"), png, 0o644); err != nil {
				p.t.Error(err)
			}
		}
	}
}
