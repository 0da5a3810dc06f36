package semtag

import "testing"

func TestEverySpellingMeansTheSame(t *testing.T) {
	spellings := []string{"1.2.0+up3", "v1.2.0+up3", "V1.2.0+up3", "1.2.0_up3", "v1.2.0_up3"}
	for _, text := range spellings {
		if !IsExact(text) || !IsOlder(text, "1.10.0") || !IsOlder("1.1.9", text) || !InRange(text, "1.2.x") || InRange(text, "1.3.x") {
			t.Errorf("%s is not read as 1.2.0", text)
		}
		for _, other := range spellings {
			if !Same(text, other) || !InRange(text, other) || IsOlder(text, other) {
				t.Errorf("%s is not taken for %s", text, other)
			}
		}
	}
}

func TestWhatIsNotSemverMatchesOnlyItself(t *testing.T) {
	for _, text := range []string{"", "latest", "vendor"} {
		if IsExact(text) || IsOlder(text, "1.0.0") || IsOlder("1.0.0", text) || InRange(text, "*") || !Same(text, text) {
			t.Errorf("%q is read as semver", text)
		}
	}
	if Same("vendor", "endor") || IsExact("1.2") {
		t.Error("a word lost its v, or 1.2 is exact")
	}
}
