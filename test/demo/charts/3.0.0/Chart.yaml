apiVersion: v2
name: bakery
version: 3.0.0
