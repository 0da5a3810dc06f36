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
	if nearest := Nearest(word, candidates); isClose(word, nearest) {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

func isClose(word, candidate string) bool {
	word, candidate = strings.ToLower(word[:min(len(word), longestWord)]), strings.ToLower(candidate)
	return candidate != "" && (strings.Contains(candidate, word) || strings.Contains(word, candidate) ||
		levenshtein.ComputeDistance(word, candidate) <= max(2, len(word)/2))
}
