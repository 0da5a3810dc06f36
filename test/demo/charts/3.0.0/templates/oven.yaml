apiVersion: bakery.example.com/v1
kind: Oven
metadata:
  name: main
spec:
  celsius: 230
  steam: true
