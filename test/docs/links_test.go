package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

var (
	codeBlock       = regexp.MustCompile("(?s)```.*?```")
	codeSpan        = regexp.MustCompile("`[^`]*`")
	leftOutOfAnchor = regexp.MustCompile(`[^\w -]`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.NoError(t, err)
	return string(content)
}

// firstGroups returns the first group of each match, sorted and without repeats.
func firstGroups(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(groups)))
}

// filesEndingIn returns the project's own files that have one of the suffixes.
func filesEndingIn(t *testing.T, suffixes ...string) (paths []string) {
	testenv.NoError(t, filepath.WalkDir(testenv.Path(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != testenv.Path() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		if slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(path, suffix) }) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// linksIn returns a page's links into the repository, each as an absolute path and an optional #anchor.
func linksIn(t *testing.T, page string) (links []string) {
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(read(t, page), ""), "")
	for _, link := range firstGroups(`\]\(([^)]*)\)`, prose) {
		switch {
		case strings.HasPrefix(link, "https://"):
		case strings.HasPrefix(link, "#"):
			links = append(links, page+link)
		default:
			links = append(links, filepath.Join(filepath.Dir(page), link))
		}
	}
	return links
}

// resolves reports whether a link's file exists, and has a heading to which GitHub gives the link's anchor.
func resolves(t *testing.T, link string) bool {
	path, anchor, hasAnchor := strings.Cut(link, "#")
	if _, err := os.Stat(path); err != nil || !hasAnchor {
		return err == nil
	}
	headings := firstGroups(`(?m)^#+ (.*)`, codeBlock.ReplaceAllString(read(t, path), ""))
	return slices.ContainsFunc(headings, func(heading string) bool {
		return strings.ReplaceAll(leftOutOfAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == anchor
	})
}

func TestEveryLinkInEveryMarkdownFileResolves(t *testing.T) {
	for _, page := range filesEndingIn(t, ".md") {
		for _, link := range linksIn(t, page) {
			if !resolves(t, link) {
				t.Errorf("%s links to %s, which does not exist", page, link)
			}
		}
	}
}

// Comments, help texts, alerts and the chart's notes send people to pages too.
func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	for _, path := range filesEndingIn(t, ".go", ".py", ".ts", ".proto", ".yaml", ".tmpl", "NOTES.txt", "Makefile", "README.md") {
		for _, link := range firstGroups(`(?:^|[\s("\x60])(docs/[\w/-]+\.md(?:#[\w-]+)?)`, read(t, path)) {
			if !resolves(t, testenv.Path(link)) {
				t.Errorf("%s names %s, which does not exist", path, link)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	listed := linksIn(t, testenv.Path("docs/README.md"))
	for _, page := range testenv.Must(filepath.Glob(testenv.Path("docs/*/*.md"))) {
		if !slices.Contains(listed, page) {
			t.Errorf("docs/README.md does not link to %s", page)
		}
	}
}

func TestEveryTestThatAPageNamesExists(t *testing.T) {
	var tests []string
	for _, path := range filesEndingIn(t, "_test.go") {
		tests = append(tests, firstGroups(`(?m)^func (\w+)\(`, read(t, path))...)
	}
	for _, page := range filesEndingIn(t, ".md") {
		for _, name := range firstGroups("`((?:Test|Fuzz)[A-Z]\\w{5,})`", read(t, page)) {
			if !slices.Contains(tests, name) {
				t.Errorf("%s names %s, which does not exist", page, name)
			}
		}
	}
}

func TestTheWalkThroughTheCodeNamesWhatEachFileHolds(t *testing.T) {
	page := read(t, testenv.Path("docs/background/architecture.md"))
	rows := regexp.MustCompile(`(?m)^\|.*\| (\[.*) \| (.*) \|$`).FindAllStringSubmatch(page, -1)
	if len(rows) == 0 {
		t.Fatal("the page has no table of files")
	}
	for _, row := range rows {
		files, lookFor := row[1], row[2]
		var code string
		for _, path := range firstGroups(`\]\((.*?)\)`, files) {
			code += read(t, testenv.Path("docs/background", path))
		}
		declared := firstGroups(`(?m)^(?:message|func(?: \(.*?\))?) (\w+)`, code)
		for _, name := range firstGroups("`(\\w+)`", lookFor) {
			if !slices.Contains(declared, name) {
				t.Errorf("%s is not declared in %s", name, files)
			}
		}
	}
}
