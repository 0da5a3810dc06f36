apiVersion: v2
name: bakery
version: 2.0.0
