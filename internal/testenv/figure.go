package testenv

import "fmt"

// Report prints a benchmark's result beside its target.
func Report(what string, value float64, target string) {
	fmt.Printf("%-76s %8.2f   %s\n", what, value, target)
}

// Headline is Report for a result that make bench repeats in its closing table.
func Headline(what string, value float64, target string) { Report("* "+what, value, target) }
