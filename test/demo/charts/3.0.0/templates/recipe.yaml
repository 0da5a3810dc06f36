apiVersion: bakery.example.com/v1
kind: Recipe
metadata:
  name: sourdough
spec:
  minutes: 45
