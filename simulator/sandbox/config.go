package sandbox

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/webhook-conform/conform/internal/userfile"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// Config sets up a sandbox, and is the shape of its YAML file. An empty address means a free port on 127.0.0.1.
type Config struct {
	Listen    string `yaml:"listen"`    // for the endpoints
	Admin     string `yaml:"admin"`     // for the control API and the page
	DNS       string `yaml:"dns"`       // for the DNS server
	Trap      string `yaml:"trap"`      // a host address for a trap, on the endpoints' port; none if empty
	Advertise string `yaml:"advertise"` // the host to put in endpoints' URLs
	CADir     string `yaml:"ca_dir"`    // a folder for the test CA, which turns HTTPS on

	Token  signature.Secret `yaml:"token"`  // of the control API; needed beyond loopback
	Scheme string           `yaml:"scheme"` // a built-in name or a file
	Secret signature.Secret `yaml:"secret"`

	Targets []string `yaml:"targets"` // the only URLs to which the page may send
	Journal string   `yaml:"journal"` // a file of JSON lines: read at the start, then added to

	MaxBody    string `yaml:"max_body"`
	MaxRecords int    `yaml:"max_records"`
	MaxBytes   string `yaml:"max_bytes"`

	Endpoints map[string]Endpoint `yaml:"endpoints"`
	Names     map[string]Name     `yaml:"names"`

	// Log gets the addresses, and then a line for each request, DNS query and trap hit.
	Log io.Writer `yaml:"-"`
}

// Limits returns the bytes that the sandbox's simulator may hold.
func (c Config) Limits() (_ simulator.Limits, err error) {
	size := func(key, text string) (n int64) {
		if text != "" && err == nil {
			if n, err = simulator.ParseSize(text); err != nil {
				err = fmt.Errorf("%s is %.40q: %w", key, text, err)
			}
		}
		return n
	}
	limits := simulator.Config{MaxBody: size("max_body", c.MaxBody), MaxBytes: size("max_bytes", c.MaxBytes)}.Limits()
	return limits, err
}

// Load reads a YAML file. Paths in it are relative to its folder, and ${NAME} reads the environment,
// except in scripts, answers, headers and bodies.
func Load(path string) (Config, error) {
	var file struct {
		Config     `yaml:",inline"`
		SecretFile string `yaml:"secret_file"`
	}
	if err := userfile.YAML(path, &file); err != nil {
		return Config{}, err
	}
	c := file.Config
	var problem error
	expand := func(values ...*string) {
		for _, value := range values {
			text, err := userfile.Expand(*value)
			*value, problem = text, errors.Join(problem, err)
		}
	}
	locate := func(file *string) {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	signing := func(scheme *string, secret *signature.Secret) {
		if expand(scheme, (*string)(secret)); strings.ContainsAny(*scheme, `./\`) {
			locate(scheme)
		}
	}
	expand(&c.Listen, &c.Admin, &c.DNS, &c.Trap, &c.Advertise, &c.CADir, &c.Journal, &file.SecretFile, (*string)(&c.Token))
	locate(&c.CADir)
	locate(&c.Journal)
	locate(&file.SecretFile)
	signing(&c.Scheme, &c.Secret)
	for i := range c.Targets {
		expand(&c.Targets[i])
	}
	for name, e := range c.Endpoints {
		signing(&e.Scheme, &e.Secret)
		c.Endpoints[name] = e
	}
	if file.SecretFile != "" && c.Secret != "" {
		problem = errors.New("give either secret or secret_file")
	} else if file.SecretFile != "" && problem == nil {
		var secret string
		secret, problem = userfile.Secret(file.SecretFile)
		c.Secret = signature.Secret(secret)
	}
	if problem != nil {
		return Config{}, fmt.Errorf("%s: %w", path, problem)
	}
	return c, nil
}
