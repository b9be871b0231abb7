package main

import (
	_ "embed"
	"fmt"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/credbroker/credbroker/internal/text"
)

// example is the one list of the settings' names.
//
//go:embed settings.example.yaml
var example string

// settings holds a settings file's values by name.
type settings map[string]string

// readSettings returns errors that name a line, and never quote it.
func readSettings(path string) (settings, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var lines map[string]yaml.Node
	if err := yaml.Unmarshal(text.Decode(content), &lines); err != nil {
		where := regexp.MustCompile(`line \d+: `).FindString(err.Error())
		return nil, fmt.Errorf("%s: %swant one NAME: VALUE for each setting", path, where)
	}
	s := settings{}
	for name, node := range lines {
		var value string
		if !strings.Contains(example, "\n"+name+":") || node.Decode(&value) != nil {
			return nil, fmt.Errorf("%s: line %d: not a setting of test/cloud/settings.example.yaml, with one value", path, node.Line)
		}
		s[name] = strings.TrimSpace(value)
	}
	for _, name := range []string{"azure.allowPurgeProtection", "aws.moto"} {
		if s[name] == "false" {
			delete(s, name)
		} else if s[name] != "" && s[name] != "true" {
			return nil, fmt.Errorf("%s: %s must be true or false", path, name)
		}
	}
	return s, nil
}

// lacks returns those of names that have no value.
func (s settings) lacks(names ...string) (missing []string) {
	for _, name := range names {
		if s[name] == "" {
			missing = append(missing, name)
		}
	}
	return missing
}

// appearIn reports whether text holds any setting's value.
func (s settings) appearIn(text string) bool {
	for _, value := range s {
		if value != "" && strings.Contains(strings.ToLower(text), strings.ToLower(value)) {
			return true
		}
	}
	return false
}
