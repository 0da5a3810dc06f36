package source

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/test/server"
)

func TestASlowAnswerThatAURLIsNoRepositoryStillLeadsToTheFile(t *testing.T) {
	host := server.NewChartRepo(t)
	url := host.Put("crds", []byte(crd("apples")))
	host.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/info/refs") {
			time.Sleep(patience + patience/4)
		}
		next.ServeHTTP(w, r)
	})
	src := onDisk(folder(t, files{"kustomization.yaml": "resources: ['" + url + "']"}))
	src.RemoteBases = []string{url}
	wantCRDs(t, newLoader(t), src, "apples")
}
