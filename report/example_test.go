package report_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/crdsync/crdsync/report"
)

// This reads the output of "crdsync plan -o json", and lists what blocks a sync.
func Example() {
	const output = `{"sources": [{
		"name": "shop", "version": "2.0.0", "state": "Blocked",
		"crds": [{"name": "widgets.example.com", "action": "update"}],
		"findings": [{"code": "DataLoss", "blocking": true, "crd": "widgets.example.com", "count": 3}]
	}]}`
	var plan report.Report
	if err := json.Unmarshal([]byte(output), &plan); err != nil {
		log.Fatal(err)
	}
	fmt.Println("blocked:", plan.HasState(report.Blocked))
	for _, source := range plan.Sources {
		for _, finding := range source.Findings {
			if finding.Blocking {
				fmt.Printf("%s %s: %s in %d objects of %s\n", source.Name, source.Version, finding.Code, finding.Count, finding.CRD)
			}
		}
	}
	// Output:
	// blocked: true
	// shop 2.0.0: DataLoss in 3 objects of widgets.example.com
}
