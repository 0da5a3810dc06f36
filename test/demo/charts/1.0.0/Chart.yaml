apiVersion: v2
name: bakery
version: 1.0.0
