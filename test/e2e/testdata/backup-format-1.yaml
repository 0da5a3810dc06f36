---
apiVersion: v1
data:
  objects.jsonl.gz: H4sIAAAJbogE/9SV326yMBjGz72M57j6ieZT0wvZDowHtX3dOgtt2mLcCPe+xOAfMl2ohphBwgEQwvP8+ntbodQKHOPmGF65HE8wCKdfyAdtC3CshdyWbkR7kTtDI2nzf7sMDJ6CLb2k85v/wWBEJPCNMIEYlLfOkQJfVnAivoMjOJIjaY0tPRicEZLAlwiOJBiaB6t6xWDXHyQjeNXtd7a6UOB41eqNIhhyikKJKMArFCIn8OaLwzHY4U5wQtIp4HCj97H0dDNZQoM1Q3AkwatjIg5PCgxBfxE4Qi6MQV3XgwQy2f1kZj2RuV1yll7yDCyljGsl76z+2XLH9dxeQGloJvejybKe2HSSuB36N2sm6UAP0ToTnVxq0/KEnS0KJG2hUs15AM+8J3OeT2eeolsLTjOlOTbah/jgVJver87ib7CZppuzSGEzvRTnxIaEN5/P23GycXus1YPvAQA1dZMnhAgAAA==
immutable: true
kind: Secret
metadata:
  annotations:
    crdsync.dev/backup-part: '{"crd":"widgets.backup.example.com","snapshot":"hk2h5hjqr4","time":"2026-03-01T12:00:01Z","part":0,"lastPart":0,"version":"2.0.0","formerVersion":"1.0.0","formerRevision":"1.0.0@sha256:0a","objects":3,"paths":["spec.colour"]}'
    crdsync.dev/format: "1"
  labels:
    crdsync.dev/backup: 20260301-120000-08c070
    crdsync.dev/backup-of: widgets
  name: crdsync-backup-hk2h5hjqr4-0
type: crdsync.dev/backup
---
apiVersion: v1
data:
  objects.jsonl.gz: H4sIAAAJbogE/5SQPU4DQQyFe47xau9CSOeDQBGlcDwGhszuWPODIlZ7dyRYoAEJbMmF/YrP34IeAxg3Ww0/jK33IIjHOys15hmMk+i5+2gXmTzZqHm6ftmBUKzmXtS+k7tbEJI0A7fSjRBKdrcAPixwaU9gVDcdNafcCwieRA18QHVTELbDcT0S8unZtIEXnOMcwLiP4dEaCJM1CdIEvGCWycBbeNiD3jfVRe2LfXiIl9aL/Q79DzsrobopePmk5Y+fCTW+Ghh1kpSw/knjul69DQD7fsx4nAEAAA==
immutable: true
kind: Secret
metadata:
  annotations:
    crdsync.dev/backup-part: '{"crd":"widgets.backup.example.com","snapshot":"hk2h5hjqr4","time":"2026-03-01T12:00:01Z","part":1,"lastPart":1,"version":"2.0.0","formerVersion":"1.0.0","formerRevision":"1.0.0@sha256:0a","objects":3,"paths":["spec.colour"]}'
    crdsync.dev/format: "1"
  labels:
    crdsync.dev/backup: 20260301-120000-08c070
    crdsync.dev/backup-of: widgets
  name: crdsync-backup-hk2h5hjqr4-1
type: crdsync.dev/backup
