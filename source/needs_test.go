package source

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/test/server"
)

const allRenderSlots = 4

func TestASlowAnswerThatAURLIsNoRepositoryStillLeadsToTheFile(t *testing.T) {
	host := server.NewChartRepo(t)
	url := host.Put("crds", []byte(crd("apples")))
	host.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/info/refs") {
			// The answer comes only once the render has given up its slot.
			if renderSlots.running.Acquire(r.Context(), allRenderSlots) == nil {
				renderSlots.running.Release(allRenderSlots)
			}
		}
		next.ServeHTTP(w, r)
	})
	src := onDisk(folder(t, files{"kustomization.yaml": "resources: ['" + url + "']"}))
	src.RemoteBases = []string{url}
	l := newLoader(t)
	l.downloadWait = time.Millisecond
	wantCRDs(t, l, src, "apples")
}
