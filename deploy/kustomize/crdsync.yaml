namespace: crdsync-system
sources: []
