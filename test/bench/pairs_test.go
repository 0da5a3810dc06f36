package bench

import (
	"fmt"
	"slices"
	"time"
)

// A shared machine's speed drifts by more than the ratios in question, so the two sides of a comparison take turns.
const turns = 5

// series holds one side's cost at each turn.
type series [turns]cost

func (s series) median() cost {
	return median(s[:])
}

// factors gives the median and the range of a's figure over b's, turn by turn.
func factors[T time.Duration | int64](a, b series, figure func(cost) T) string {
	var ratios []float64
	for turn := range turns {
		if a[turn].wall == 0 || b[turn].wall == 0 {
			return "not measured" // A side failed, or was not selected.
		}
		ratios = append(ratios, ratio(figure(a[turn]), figure(b[turn])))
	}
	slices.Sort(ratios)
	return fmt.Sprintf("%.2f (%.2f to %.2f)", ratios[turns/2], ratios[0], ratios[turns-1])
}

func wallTime(c cost) time.Duration { return c.wall }
