package prune

import "context"

func identity(_ context.Context, c *Candidate) string {
	switch {
	case !c.Recorded:
		return "its inventory entry was rebuilt from its marks, and a run that rebuilds deletes nothing"
	case c.Live.UID != c.Entry.UID:
		return "its UID is not the recorded one, so someone else created it; delete it by hand if it is not needed"
	case !c.Owner.Owns(c.Live):
		return "it no longer carries this source's marks; delete it by hand if it is not needed"
	}
	return ""
}
