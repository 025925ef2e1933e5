// Package imagerun certifies the image that a configuration file names.
package imagerun

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/config"
	"github.com/webhook-conform/conform/harness/containers"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/reference/signature"
)

// Wanted reports whether any container key is set.
func Wanted(keys config.Image) bool { return !reflect.ValueOf(keys).IsZero() }

func podConfig(common config.Common, secret signature.Secret) (containers.Config, error) {
	keys := common.Image
	c := containers.Config{
		Container: containerOf(keys.Container), CommandsIn: keys.CommandsIn, Secret: secret, Wait: common.Wait,
		Harness: containers.Harness{Image: keys.HarnessImage, Self: true},
	}
	for _, companion := range keys.Companions {
		c.Companions = append(c.Companions, containers.Companion{Name: companion.Name, Container: containerOf(companion.Container)})
	}
	if keys.Image == "" {
		return c, errors.New("port, path, env and the other settings of a container need --image")
	}
	return c, nil
}

func containerOf(c config.Container) containers.Container {
	words := func(commands []config.Command) (texts []string) {
		for _, command := range commands {
			texts = append(texts, string(command))
		}
		return texts
	}
	return containers.Container{Image: c.Image, Entrypoint: words(c.Entrypoint), Args: words(c.Args), Env: c.Env, Port: c.Port, Ready: string(c.Ready)}
}

func announce(options harness.Options, c containers.Config) {
	if options.Observer == nil {
		return
	}
	what := c.Image
	if n := len(c.Companions); n > 0 {
		what += " and " + plain.Count(n, "companion")
	}
	options.Observer.Note(plain.Line("Starting " + what + "."))
}

// finish removes the containers. A failure to do so is told, and does not cost the run its report.
func finish(pod *containers.Pod, report *harness.Report, err error) (*harness.Report, error) {
	left := pod.Close()
	if report != nil && left != nil {
		report.Notes = append(report.Notes, left.Error())
		return report, err
	}
	return report, errors.Join(err, left)
}

// firstPort returns the port of the first URL that means the pod, or 0.
func firstPort(c containers.Config, urls ...string) (port int) {
	for _, url := range urls {
		_, found := c.Address(url)
		port = cmp.Or(port, found)
	}
	return port
}
