// Package suggest finds the word that a user most likely meant.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Comparing words costs the product of their lengths, and no typo is this long.
const longestWord = 256

// Nearest returns the candidate closest to word, or "" if there is none.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word[:min(len(word), longestWord)])
	nearest, least := "", 0
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if nearest == "" || distance < least {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// DidYouMean returns a clause to append to an error, or "" if no candidate is close.
func DidYouMean(word string, candidates []string) string {
	nearest := Nearest(word, candidates)
	typed, meant := strings.ToLower(word[:min(len(word), longestWord)]), strings.ToLower(nearest)
	if meant != "" && (strings.Contains(meant, typed) || strings.Contains(typed, meant) || levenshtein.ComputeDistance(typed, meant) <= max(2, len(typed)/2)) {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
